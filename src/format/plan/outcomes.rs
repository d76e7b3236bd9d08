//! The plans for one kind of record, each made when it first comes up.
//!
//! Where a transform depends on a row's value, as in picking a topic, that value is a question, and
//! each answer seen has its own plan.

use foldhash::{HashMap, HashMapExt};

use super::frame::Frame;
use super::planner::Questions;
use super::program::Program;
use super::record_plan::{Output, RecordPlan};
use crate::model::{Fault, Records};

/// Rows can give any number of answers, so past this many the plans are made afresh.
const RECORD_PLANS_MAX: usize = 1024;

#[derive(Default)]
pub(crate) struct Outcomes {
    root: Outcome,
    record_plans: usize,
}

#[derive(Default)]
enum Outcome {
    #[default]
    Unplanned,
    /// `None` if the configuration removes the record.
    Planned(Option<Box<RecordPlan>>),
    Depends {
        question: Program,
        answers: HashMap<Vec<u8>, Outcome>,
    },
}

impl Outcomes {
    /// Whether the frame's event gave a record. `plan` is called if its answers are new.
    #[inline]
    pub fn write(
        &mut self,
        frame: &mut Frame<'_>,
        plan: impl FnOnce(&mut Frame<'_>) -> Result<(Questions, Option<RecordPlan>), Fault>,
        output: &mut Output,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        let mut outcome = &self.root;
        while let Outcome::Depends { question, answers } = outcome {
            question.write(frame, &mut output.value)?;
            let Some(next) = answers.get(&output.value) else { break };
            outcome = next;
        }
        let record = match outcome {
            Outcome::Planned(record) => record.as_deref(),
            _ => {
                let (questions, record) = plan(frame)?;
                self.remember(questions, record)
            }
        };
        let Some(record) = record else { return Ok(false) };
        record.write(frame, output, records)?;
        Ok(true)
    }

    #[cold]
    fn remember(
        &mut self,
        questions: Questions,
        record: Option<RecordPlan>,
    ) -> Option<&RecordPlan> {
        if self.record_plans == RECORD_PLANS_MAX {
            *self = Self::default();
        }
        self.record_plans += 1;
        let mut outcome = &mut self.root;
        for (question, answer) in questions {
            if !matches!(outcome, Outcome::Depends { .. }) {
                *outcome = Outcome::Depends { question, answers: HashMap::new() };
            }
            let Outcome::Depends { answers, .. } = outcome else { unreachable!("just set") };
            outcome = answers.entry(answer).or_default();
        }
        *outcome = Outcome::Planned(record.map(Box::new));
        let Outcome::Planned(record) = outcome else { unreachable!("just set") };
        record.as_deref()
    }
}
