//! A healer's side of its talk with the engine.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::SendStep;
use crate::compare::PipelineProgress;
use crate::engine::heal_protocol::{Answer, Healer, Pass, Step, Verdicts};
use crate::kafka::StoredState;
use crate::model::{Fault, Halt, Position};
use crate::runtime::StopHandle;
use crate::source::Source;

const PROBE_INTERVAL_MIN: Duration = Duration::from_millis(50);
const PROBE_INTERVAL_MAX: Duration = Duration::from_secs(2);
const VISIBILITY_WAIT: Duration = Duration::from_secs(60);

/// Any call gives [`Fault::Stopped`] once the engine has ended, or has abandoned the pass.
pub(super) struct Link {
    pub healer: Healer,
    pub send: SendStep,
    pub answers: Receiver<Answer>,
    pub is_owed_answer: Cell<bool>,
    pub stop: StopHandle,
}

impl Link {
    pub fn begin(&self, source: &mut dyn Source) -> Result<Pass, Fault> {
        match self.await_stream(Step::Begin, source)? {
            Answer::Begun(pass) => Ok(*pass),
            _ => Err(Fault::Stopped),
        }
    }

    /// Waits only for the step before, so that the next is prepared while the engine works.
    pub fn ask(&self, step: Step) -> Result<(), Fault> {
        self.await_owed_answer()?;
        self.is_owed_answer.set(true);
        (self.send)(self.healer, step);
        Ok(())
    }

    pub fn end(&self, verdicts: Verdicts) {
        let _ = self.ask(Step::End(verdicts));
    }

    fn await_owed_answer(&self) -> Result<(), Fault> {
        if self.is_owed_answer.take() {
            self.answers.recv().map_err(|_| Fault::Stopped)?;
        }
        Ok(())
    }

    fn await_stream(
        &self,
        step: fn(Position) -> Step,
        source: &mut dyn Source,
    ) -> Result<Answer, Fault> {
        self.await_owed_answer()?;
        (self.send)(self.healer, step(source.watermark()?));
        let mut interval = PROBE_INTERVAL_MIN;
        loop {
            match self.answers.recv_timeout(interval) {
                Ok(answer) => return Ok(answer),
                // Gets an idle server to flush its log as far as the watermark.
                Err(RecvTimeoutError::Timeout) => drop(source.probe()?),
                Err(RecvTimeoutError::Disconnected) => return Err(Fault::Stopped),
            }
            interval = (interval * 3 / 2).min(PROBE_INTERVAL_MAX);
        }
    }
}

impl PipelineProgress for Link {
    fn catch_up(&self, source: &mut dyn Source) -> Result<StoredState, Fault> {
        let Answer::CaughtUp(checkpoint) = self.await_stream(Step::CatchUp, source)? else {
            return Err(Halt::internal("the engine answered a healer out of turn").into());
        };
        let mut stored = StoredState::default();
        stored.checkpoint = Some(*checkpoint);
        Ok(stored)
    }

    fn patience(&self) -> Duration {
        VISIBILITY_WAIT
    }
}
