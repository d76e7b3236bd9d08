//! The healers. Each reads its tables a row at a time, and their topics as Kafka has committed them.

use std::collections::VecDeque;
use std::mem;

use fastrand::Rng;

use super::Violation;
use super::coverage::Coverage;
use super::database::{Database, Rows, Tuple};
use super::setup::chance;
use super::topic::Topic;
use super::wire::{self, Catalog};
use crate::engine::Input;
use crate::engine::heal_protocol::{
    Answer, ByHealer, Healer, Outcome, Pass, PassTopic, Step, Verdict, Verdicts,
};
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
    compared: Vec<Compared>,
    verdicts: Verdicts,
    /// What queries saw of each table before the pass began.
    earlier: Vec<Rows>,
    steps: VecDeque<Step>,
}

/// One of the topics that a pass has taken on.
struct Compared {
    /// In the pass, and among the database's tables.
    place: usize,
    index: usize,
    /// How many records it had before any table was read.
    ends: i64,
    rows: Rows,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Beginning,
    /// With how many tables have been read, and the next key.
    Reading(usize, u64),
    Comparing,
    Mending,
}

impl Healers {
    pub fn start(&mut self, healer: Healer) {
        assert!(self.0[healer as usize].replace(Run::default()).is_none(), "two passes at once");
    }

    pub fn answer(&mut self, healer: Healer, answer: Answer) {
        let run = self.0[healer as usize].as_mut().expect("a pass to answer");
        assert!(mem::take(&mut run.is_waiting), "an answer to no step");
        match answer {
            Answer::Begun(pass) => run.pass = Some(pass),
            Answer::CaughtUp(checkpoint) => run.unseen = checkpoint.unseen,
            Answer::Done => {}
            Answer::Abandoned => self.0[healer as usize] = None,
        }
    }

    /// A comparison trusts whatever the topic has gained since its pass began.
    pub fn check_trusted_rows(&self, topics: &[Topic]) -> Result<(), Violation> {
        let runs = self.0.iter().flatten().filter(|run| matches!(run.stage, Stage::Comparing));
        for (run, &Compared { index, ends, .. }) in
            runs.flat_map(|run| run.compared.iter().map(move |it| (run, it)))
        {
            let topic = &topics[index];
            for (key, earlier) in &run.earlier[index] {
                let is_trusted = topic.offsets.get(key).is_some_and(|&offset| offset >= ends);
                let is_older = |sent: &&Tuple| is_trusted && sent.version < earlier.version;
                if let Some(sent) = topic.by_key.get(key).filter(is_older) {
                    return Err(format!("a pass trusts {sent:?}, which is older than {earlier:?}"));
                }
            }
        }
        Ok(())
    }

    pub fn is_reading(&self) -> bool {
        self.0.iter().flatten().any(|run| matches!(run.stage, Stage::Reading(..)))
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
        if let (Some(pass), Stage::Beginning, Healer::Small) = (&run.pass, run.stage, healer) {
            let large = (0..pass.topics.len()).filter(|_| chance(random, 20));
            run.verdicts.extend(large.map(|place| (place, Outcome::Large.into())));
        }
        let step = run.next((database, catalog), topics, random, coverage)?;
        run.is_waiting = true;
        if let Step::End(verdicts) = &step {
            let mended =
                verdicts.values().filter(|it| matches!(it.outcome, Outcome::Mended(_))).count();
            coverage.count_if(mended > 1, "several topics mended in one pass");
            coverage.count_if(healer == Healer::Sweep && mended > 0, "mended by a sweep");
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
        match self.stage {
            Stage::Beginning => {
                for (place, topic) in pass.topics.iter().enumerate() {
                    let index = wire::index(&topic.tables[0].name);
                    if self.verdicts.contains_key(&place) || (place > 0 && chance(random, 20)) {
                        continue;
                    } else if database.tables[index].setup.is_healable() {
                        let ends = topics[index].records;
                        self.compared.push(Compared { place, index, ends, rows: Rows::new() });
                    } else {
                        self.verdicts
                            .insert(place, Outcome::Incomparable("it is not".into()).into());
                    }
                }
                self.stage = Stage::Reading(0, 0);
                Some(match self.compared.is_empty() {
                    true => Step::End(mem::take(&mut self.verdicts)),
                    false => Step::CatchUp(watermark),
                })
            }
            Stage::Reading(done, key) => {
                let Compared { place, index, rows, .. } = &mut self.compared[done];
                let (table, end) =
                    (&database.tables[*index], key + random.u64(1..=database.keys + 2));
                self.unseen.remove_seen(&database.snapshot());
                if table.locked_by.is_none() && self.unseen.is_empty() {
                    rows.extend(table.visible.range(key..end));
                    self.stage = match end < database.keys + 2 {
                        true => Stage::Reading(done, end),
                        false => Stage::Reading(done + 1, 0),
                    };
                } else if chance(random, 2) {
                    self.verdicts.insert(*place, Outcome::Postponed("it is locked".into()).into());
                    self.compared.remove(done);
                    self.stage = Stage::Reading(done, 0);
                }
                if matches!(self.stage, Stage::Reading(done, _) if done == self.compared.len()) {
                    self.stage = Stage::Comparing;
                }
                matches!(self.stage, Stage::Comparing).then_some(Step::CatchUp(watermark))
            }
            Stage::Comparing => {
                for it in &self.compared {
                    let topic = (&pass.topics[it.place], &topics[it.index]);
                    let verdict = it.compare(topic, catalog, &mut self.steps, random, coverage);
                    self.verdicts.insert(it.place, verdict);
                }
                self.steps.push_back(Step::End(mem::take(&mut self.verdicts)));
                self.stage = Stage::Mending;
                None
            }
            Stage::Mending => self.steps.pop_front(),
        }
    }
}

impl Compared {
    fn compare(
        &self,
        (offered, topic): (&PassTopic, &Topic),
        catalog: &Catalog,
        steps: &mut VecDeque<Step>,
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> Verdict {
        let (own, index) = (&offered.tables[0], self.index);
        let offset = |key: &u64| topic.offsets.get(key).copied().unwrap_or(-1);
        let extra = topic
            .by_key
            .keys()
            .filter(|key| offset(key) < self.ends && !self.rows.contains_key(key));
        let (kept, ghosts): (Vec<&u64>, Vec<_>) = extra.partition(|key| {
            own.keeps_extra_rows(false)
                || offered.kept.iter().any(|kept| kept.contains(0, offset(key)))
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
            topic: offered.name.clone(),
            rows: kept.len() as u64,
            offsets: [(0, ranges)].into(),
        };
        let outcome = if wrong == 0 { Outcome::Equal } else { Outcome::Mended(wrong) };
        Verdict { kept: Some(kept), ..outcome.into() }
    }
}
