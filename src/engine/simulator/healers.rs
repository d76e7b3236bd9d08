//! The healers. Each reads its table a row at a time, and its topic as Kafka has committed it.

use std::collections::VecDeque;

use fastrand::Rng;

use super::Violation;
use super::coverage::Coverage;
use super::database::{Database, Rows, Tuple};
use super::setup::chance;
use super::topic::Topic;
use super::wire::{self, Catalog};
use crate::engine::Input;
use crate::engine::heal_protocol::{Answer, ByHealer, Healer, Outcome, Pass, Step, Verdict};
use crate::model::{Ghost, Kept, KeyBytes, Position, TransactionSet};

#[derive(Default)]
pub(super) struct Healers(ByHealer<Option<Run>>);

#[derive(Default)]
struct Run {
    stage: Stage,
    /// It does nothing between a step and its answer.
    is_waiting: bool,
    pass: Option<Box<Pass>>,
    unseen: TransactionSet,
    /// How many records the topic had before the table was read.
    ends: i64,
    /// What queries saw of each table before the pass began.
    earlier: Vec<Rows>,
    rows: Rows,
    steps: VecDeque<Step>,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Beginning,
    /// With the next key.
    Reading(u64),
    Comparing,
    Mending,
}

impl Healers {
    pub fn start(&mut self, healer: Healer) {
        assert!(self.0[healer as usize].replace(Run::default()).is_none(), "two passes at once");
    }

    pub fn answer(&mut self, healer: Healer, answer: Answer) {
        let run = self.0[healer as usize].as_mut().expect("a pass to answer");
        assert!(std::mem::take(&mut run.is_waiting), "an answer to no step");
        match answer {
            Answer::Begun(pass) => run.pass = Some(pass),
            Answer::CaughtUp(checkpoint) => run.unseen = checkpoint.unseen,
            Answer::Done => {}
            Answer::Abandoned => self.0[healer as usize] = None,
        }
    }

    /// A comparison trusts whatever the topic has gained since its pass began.
    pub fn check_trusted_rows(&self, topics: &[Topic]) -> Result<(), Violation> {
        for run in self.0.iter().flatten().filter(|run| matches!(run.stage, Stage::Comparing)) {
            let index = wire::index(&run.pass.as_ref().unwrap().tables[0].name);
            let topic = &topics[index];
            for (key, earlier) in &run.earlier[index] {
                let is_trusted = topic.offsets.get(key).is_some_and(|&offset| offset >= run.ends);
                let is_older = |sent: &&Tuple| is_trusted && sent.version < earlier.version;
                if let Some(sent) = topic.by_key.get(key).filter(is_older) {
                    return Err(format!("a pass trusts {sent:?}, which is older than {earlier:?}"));
                }
            }
        }
        Ok(())
    }

    pub fn is_reading(&self) -> bool {
        self.0.iter().flatten().any(|run| matches!(run.stage, Stage::Reading(_)))
    }

    /// Moves one healer on, and gives its step if it takes one.
    pub fn step(
        &mut self,
        (database, catalog): (&Database, &Catalog),
        topics: &[Topic],
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> Option<Input> {
        let healer = Healer::ALL[random.usize(..Healer::ALL.len())];
        let run = self.0[healer as usize].as_mut().filter(|run| !run.is_waiting)?;
        let is_sizing = run.pass.is_some() && matches!(run.stage, Stage::Beginning);
        let step = match healer == Healer::Small && is_sizing && chance(random, 20) {
            true => Step::End(Outcome::Large.into()),
            false => run.next((database, catalog), topics, random, coverage)?,
        };
        run.is_waiting = true;
        if let Step::End(Verdict { outcome, .. }) = &step {
            coverage.count_if(
                healer == Healer::Sweep && matches!(outcome, Outcome::Mended(_)),
                "mended by a sweep",
            );
            self.0[healer as usize] = None;
        }
        Some(Input::Heal(healer, step))
    }
}

impl Run {
    fn next(
        &mut self,
        (database, catalog): (&Database, &Catalog),
        topics: &[Topic],
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> Option<Step> {
        let watermark = Position::new(database.head);
        let Some(pass) = &self.pass else {
            self.earlier = database.tables.iter().map(|table| table.visible.clone()).collect();
            return Some(Step::Begin(watermark));
        };
        let index = wire::index(&pass.tables[0].name);
        let (table, topic) = (&database.tables[index], &topics[index]);
        match self.stage {
            Stage::Beginning if !table.setup.is_healable() => {
                Some(Step::End(Outcome::Incomparable("it is not".into()).into()))
            }
            Stage::Beginning => {
                (self.ends, self.stage) = (topic.records, Stage::Reading(0));
                Some(Step::CatchUp(watermark))
            }
            Stage::Reading(key) => {
                self.unseen.remove_seen(&database.snapshot());
                if table.locked_by.is_some() || !self.unseen.is_empty() {
                    return chance(random, 2)
                        .then(|| Step::End(Outcome::Postponed("it is locked".into()).into()));
                }
                let end = key + random.u64(1..=database.keys + 2);
                self.rows.extend(table.visible.range(key..end));
                self.stage =
                    if end < database.keys + 2 { Stage::Reading(end) } else { Stage::Comparing };
                matches!(self.stage, Stage::Comparing).then_some(Step::CatchUp(watermark))
            }
            Stage::Comparing => {
                (self.steps, self.stage) =
                    (self.compare(pass, (index, catalog), topic, random, coverage), Stage::Mending);
                None
            }
            Stage::Mending => self.steps.pop_front(),
        }
    }

    fn compare(
        &self,
        pass: &Pass,
        (index, catalog): (usize, &Catalog),
        topic: &Topic,
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> VecDeque<Step> {
        let (own, mut steps) = (&pass.tables[0], VecDeque::new());
        let offset = |key: &u64| topic.offsets.get(key).copied().unwrap_or(-1);
        let extra = topic
            .by_key
            .keys()
            .filter(|key| offset(key) < self.ends && !self.rows.contains_key(key));
        let (kept, ghosts): (Vec<&u64>, Vec<_>) = extra.partition(|key| {
            own.keeps_extra_rows(false)
                || pass.kept.iter().any(|kept| kept.contains(0, offset(key)))
        });
        let differing = self.rows.iter().filter(|(key, row)| {
            offset(key) < self.ends
                && topic.by_key.get(key).map_or(!own.may_lack_rows, |sent| sent != *row)
        });
        let keys = Vec::from_iter(differing.map(|(&key, _)| wire::key(key)));
        let wrong = (keys.len() + ghosts.len()) as u64;
        for some in ghosts.chunks(random.usize(1..8)) {
            let ghost = |&&key: &&u64| Ghost {
                header_id: None,
                key: KeyBytes(Vec::new()),
                partition: 0,
                digest: key,
                columns: Some(wire::key(key)),
            };
            steps.push_back(Step::Delete {
                table: catalog.shape(index, false),
                ghosts: some.iter().map(ghost).collect(),
            });
        }
        if keys.len() > 4 && random.bool() {
            steps.push_back(Step::ReadAll(own.name.clone()));
        } else {
            steps.extend(
                keys.chunks(2)
                    .map(|keys| Step::Reread { table: own.name.clone(), keys: keys.to_vec() }),
            );
        }
        coverage.count_if(!kept.is_empty(), "dropped rows kept");
        let mut ranges = Vec::from_iter(kept.iter().map(|key| (offset(key), offset(key))));
        ranges.sort_unstable();
        let kept = Kept {
            topic: pass.topic.clone(),
            rows: kept.len() as u64,
            offsets: [(0, ranges)].into(),
        };
        let outcome = if wrong == 0 { Outcome::Equal } else { Outcome::Mended(wrong) };
        steps.push_back(Step::End(Verdict { kept: Some(kept), ..outcome.into() }));
        steps
    }
}
