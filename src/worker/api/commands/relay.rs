//! Passes a command's output and log to its caller, without the connector's secrets.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::TrySendError;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::protocol::Frame;
use crate::commands::{Outcome, Output, Terminal};
use crate::config::{Settings, conceal, conceal_from_caller, mask_keys_in};
use crate::model::{Halt, StoredHalt, map_texts};

const FULL_PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(super) struct Relay {
    pub frames: Sender<Frame>,
    /// The connector's, as they are stored.
    pub settings: Arc<Settings>,
}

impl Relay {
    /// Runs `work`, and sends what this thread logs meanwhile to the caller alone.
    pub fn run(self, work: impl FnOnce() -> Result<Outcome, Halt>) -> Frame {
        let ours = Targets::new().with_target("rowferry", Level::INFO);
        let subscriber = tracing_subscriber::registry().with(ours).with(self.clone());
        let shown = |text| conceal_from_caller(&mask_keys_in(text, &self.settings));
        Frame::End(match &tracing::subscriber::with_default(subscriber, work) {
            Ok(outcome) => Ok(*outcome),
            Err(halt) => {
                let (cause, remedy) = (shown(halt.cause()), shown(halt.remedy()));
                Err(StoredHalt { cause, remedy, ..halt.into() })
            }
        })
    }

    /// Waits for a slow caller. It polls, as a blocking send panics where a query is being awaited.
    pub fn send(&self, mut frame: Frame) -> io::Result<()> {
        loop {
            match self.frames.try_send(frame) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(_)) => return Err(io::ErrorKind::BrokenPipe.into()),
                Err(TrySendError::Full(unsent)) => frame = unsent,
            }
            thread::sleep(FULL_PAUSE);
        }
    }

    fn shown(&self, text: &str) -> String {
        conceal(&mask_keys_in(text, &self.settings)).into_owned()
    }
}

impl Terminal for Relay {
    fn print(&self, output: Output) {
        let _ = self.send(Frame::Output(match output {
            Output::Lines(lines) => Output::Lines(lines.iter().map(|it| self.shown(it)).collect()),
            Output::Json(json) => Output::Json(map_texts(json, &|text| self.shown(text))),
        }));
    }

    fn rows(&self) -> Box<dyn Write + '_> {
        Box::new(self)
    }
}

impl Write for &Relay {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.send(Frame::Rows(String::from_utf8_lossy(lines).into_owned())).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<S: Subscriber> Layer<S> for Relay {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                let level = event.metadata().level().to_string();
                let _ = self.send(Frame::Log { level, message: self.shown(&format!("{value:?}")) });
            }
        });
    }
}
