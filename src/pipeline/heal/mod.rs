//! The healers: threads that compare topics with their tables, and have the engine mend them.
//!
//! Each pass has a thread and connections of its own, and no fault of it stops the stream. The
//! engine decides when one runs, and what becomes of its findings: see `engine/heal/`.

mod link;
mod mend;
mod pass;
mod policy;
mod selection;
mod shortcuts;
mod tally;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use crate::compare::Meter;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::heal_protocol::{Answer, ByHealer, Healer, Outcome, Step};
use crate::model::{Checkpoint, Fault, Halt};
use crate::runtime::{StopHandle, in_current_span, spawn};
use link::Link;
use tally::{Tally, TopicLimit};

/// Hands a step to the engine.
pub(super) type SendStep = Arc<dyn Fn(Healer, Step) + Send + Sync>;

/// Their threads end soon after this is dropped.
pub(super) struct Healers {
    config: Arc<ConnectorConfig>,
    kafka: KafkaConfig,
    send: SendStep,
    /// Shows the progress of a large topic's pass.
    meter: Meter,
    answers: ByHealer<Option<Sender<Answer>>>,
    limits: ByHealer<TopicLimit>,
    closing: StopHandle,
}

impl Healers {
    pub fn new(
        config: Arc<ConnectorConfig>,
        kafka: KafkaConfig,
        meter: Meter,
        send: SendStep,
    ) -> Self {
        Self {
            config,
            kafka,
            send,
            meter,
            answers: Default::default(),
            limits: Default::default(),
            closing: StopHandle::default(),
        }
    }

    pub fn start(&mut self, healer: Healer, checkpoint: Checkpoint) {
        let (sender, answers) = mpsc::channel();
        self.answers[healer as usize] = Some(sender);
        let link = Link {
            healer,
            send: self.send.clone(),
            answers,
            is_owed_answer: false.into(),
            stop: self.closing.clone(),
        };
        let (config, kafka) = (self.config.clone(), self.kafka.clone());
        let meter = if healer == Healer::Large { self.meter.clone() } else { Meter::default() };
        let mut tally = Tally::new(self.limits[healer as usize].clone());
        let heal = move || {
            let run = || pass::run(&config, &kafka, &checkpoint, (&link, &meter), &mut tally);
            let panicked = |_| Err(Halt::internal("a healer's thread panicked").into());
            let ended = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(panicked);
            meter.begin("", 0);
            meter.name_tables(Vec::new());
            match ended {
                Ok(()) => {}
                Err(Fault::Stopped) => return,
                Err(fault) => tally.fail(fault),
            }
            link.end(tally.verdicts);
        };
        if let Err(error) = spawn("healer", in_current_span(heal)) {
            let verdict = Outcome::Postponed(error.to_string()).into();
            (self.send)(healer, Step::End([(0, verdict)].into()));
        }
    }

    pub fn answer(&self, healer: Healer, answer: Answer) {
        if let Some(answers) = &self.answers[healer as usize] {
            let _ = answers.send(answer);
        }
    }
}

impl Drop for Healers {
    fn drop(&mut self) {
        self.closing.stop();
    }
}
