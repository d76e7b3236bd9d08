//! The thread that reads the binlog.
//!
//! ```text
//! socket ─▶ packets ─▶ framing ─▶ decoder ─▶ sequencer ─▶ batcher ─▶ applier
//!                      checksums  holds a     gives positions,
//!                      and zstd   transaction holds prepared ones
//! ```
//!
//! The server needs no answers. So while Kafka is stalled the thread just stops reading.

use super::decoder::Decoder;
use super::dump::Dump;
use super::events::kind;
use super::sequencer::Sequencer;
use super::watch::Watch;
use crate::model::Fault;

pub(crate) struct Stream {
    pub dump: Dump,
    pub decoder: Decoder,
    pub sequencer: Sequencer,
    pub watch: Watch,
}

impl Stream {
    /// Reads until a fault, and delivers the transactions before it.
    pub fn run(mut self) -> Fault {
        loop {
            if let Err(fault) = self.step() {
                return self.sequencer.batcher.flush().err().unwrap_or(fault);
            }
        }
    }

    fn step(&mut self) -> Result<(), Fault> {
        let (mut is_heartbeat, file) = (false, self.decoder.cursor.0.file.clone());
        let has_more = self.dump.read(&file, &mut |event| {
            is_heartbeat = event.kind == kind::HEARTBEAT;
            self.decoder.accept(event)
        })?;
        if !has_more {
            return Err(self.dump.target.unreachable("it ended the stream"));
        }
        self.sequencer.follow(&mut self.decoder)?;
        let socket = &mut self.dump.packets.transport;
        let is_drained = socket.is_drained();
        if socket.take_has_waited() || is_drained {
            self.sequencer.batcher.flush()?;
            self.watch.check(&self.sequencer.trail, is_heartbeat && is_drained)?;
        }
        Ok(())
    }
}
