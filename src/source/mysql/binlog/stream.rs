//! The thread that reads the binlog.
//!
//! ```text
//! socket ─▶ packets ─▶ framing ─▶ decoder ─▶ sequencer ─▶ batcher ─▶ applier
//!                      checksums  holds a     counts GTIDs,
//!                      and zstd   transaction holds prepared ones
//! ```
//!
//! The server needs no answers. So while Kafka is stalled the thread just stops reading.

use super::decoder::Decoder;
use super::dump::Dump;
use super::events::kind;
use super::framing::{FrameError, Framer};
use super::history::PurgeWatch;
use super::sequencer::Sequencer;
use crate::model::{Fault, Halt, HaltCode};

pub(crate) struct Stream {
    pub dump: Dump,
    pub decoder: Decoder,
    pub sequencer: Sequencer,
}

impl Stream {
    /// Reads until a fault, and delivers the transactions before it.
    pub fn run(mut self) -> Fault {
        let (mut framer, mut watch) = (Framer::new(), PurgeWatch::new());
        loop {
            if let Err(fault) = self.step(&mut framer, &mut watch) {
                return self.sequencer.batcher.flush().err().unwrap_or(fault);
            }
        }
    }

    fn step(&mut self, framer: &mut Framer, watch: &mut PurgeWatch) -> Result<(), Fault> {
        self.dump.begin_event()?;
        let mut is_heartbeat = false;
        let read = framer.read(&mut self.dump.packets, &mut |event| {
            is_heartbeat = event.kind == kind::HEARTBEAT;
            self.decoder.accept(event)
        });
        read.map_err(|error| self.fault(error))?;
        if let Some(ended) = self.decoder.take_ended() {
            self.sequencer.accept(ended)?;
        }
        let socket = &mut self.dump.packets.transport;
        let is_drained = socket.is_drained();
        if socket.take_has_waited() || is_drained {
            self.sequencer.batcher.flush()?;
            let catalog = &mut self.decoder.tables.catalog;
            watch.check(catalog, &self.sequencer.trail, is_heartbeat && is_drained)?;
        }
        Ok(())
    }

    fn fault(&self, error: FrameError) -> Fault {
        match error {
            FrameError::Lost(error) => self.dump.target.unreachable(error),
            FrameError::Handler(fault) => fault,
            // The damage may have been done on the way.
            FrameError::Damaged(what) => Fault::Retriable(Halt::new(
                HaltCode::BinlogDamaged,
                format!("an event in {} of {} {what}", self.decoder.file(), self.dump.target),
                "check the file with `mysqlbinlog --verify-binlog-checksum`; point the connector at \
                 a replica whose binlog is whole, or start afresh with `rowferry reset FILE`",
            )),
        }
    }
}
