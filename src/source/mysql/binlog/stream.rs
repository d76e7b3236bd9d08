//! The thread that reads the binlog.
//!
//! ```text
//! socket ─▶ packets ─▶ framing ─▶ decoder ─▶ sequencer ─▶ outbox ─▶ applier
//!                      checksums  holds a     counts GTIDs,
//!                      and zstd   transaction holds prepared ones
//! ```
//!
//! The server needs no answers. So while Kafka is stalled the thread just stops reading.

use super::decoder::Decoder;
use super::events::kind;
use super::framing::{FrameError, Framer};
use super::history::PurgeWatch;
use super::sequencer::Sequencer;
use crate::model::{Fault, Halt, HaltCode};
use crate::source::mysql::conn::wire::Wire;

pub(crate) struct Stream {
    pub wire: Wire,
    pub decoder: Decoder,
    pub sequencer: Sequencer,
}

impl Stream {
    /// Reads until a fault, and delivers the transactions before it.
    pub fn run(mut self) -> Fault {
        let (mut framer, mut watch) = (Framer::new(), PurgeWatch::new());
        loop {
            if let Err(fault) = self.step(&mut framer, &mut watch) {
                return self.sequencer.outbox.flush().err().unwrap_or(fault);
            }
        }
    }

    fn step(&mut self, framer: &mut Framer, watch: &mut PurgeWatch) -> Result<(), Fault> {
        self.wire.begin_event()?;
        let mut is_heartbeat = false;
        let read = framer.read(&mut self.wire.packets, &mut |event| {
            is_heartbeat = event.kind == kind::HEARTBEAT;
            self.decoder.accept(event)
        });
        read.map_err(|error| self.fault(error))?;
        if let Some(ended) = self.decoder.take_ended() {
            self.sequencer.accept(ended)?;
        }
        let socket = &mut self.wire.packets.transport;
        let is_drained = socket.is_drained();
        if socket.take_has_waited() || is_drained {
            self.sequencer.outbox.flush()?;
            let asker = &mut self.decoder.tables.asker;
            watch.look(asker, &self.sequencer.trail, is_heartbeat && is_drained)?;
        }
        Ok(())
    }

    fn fault(&self, error: FrameError) -> Fault {
        match error {
            FrameError::Lost(error) => self.wire.target.unreachable(error),
            FrameError::Handler(fault) => fault,
            // The damage may have been done on the way.
            FrameError::Damaged(what) => Fault::Retriable(Halt::new(
                HaltCode::BinlogDamaged,
                format!("an event in {} of {} {what}", self.decoder.file(), self.wire.target),
                "check the file with `mysqlbinlog --verify-binlog-checksum`; point the connector at \
                 a replica whose binlog is whole, or start afresh with `rowferry reset FILE`",
            )),
        }
    }
}
