//! Asks the server for its binlog (`COM_BINLOG_DUMP_GTID`), and classifies its refusals.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::packets::Packets;
use crate::model::{Fault, Halt, HaltCode};
use crate::source::mysql::conn::{Client, END, ERROR, OK, QueryError, Socket, Target};
use crate::source::mysql::gtid::GtidSet;

const REGISTER_REPLICA: u8 = 0x15;
const DUMP_BY_GTID: u8 = 0x1E;
const THROUGH_GTID: u16 = 0x04;
const CANNOT_SEND_BINLOG: u16 = 1236;
const HEARTBEAT_INTERVAL_MAX: Duration = Duration::from_secs(2);
/// The server's largest. While Kafka is stalled we do not read, and must not be dropped for it.
const WRITE_TIMEOUT_SECONDS: u32 = 31_536_000;

/// A connection that has become a stream of events, and that blocks.
pub(crate) struct Dump {
    pub target: Arc<Target>,
    pub packets: Packets<Socket>,
}

impl Dump {
    /// Asks for every transaction that is not in `skipped`.
    pub async fn start(target: &Arc<Target>, skipped: &GtidSet) -> Result<Self, Fault> {
        let request = Self::request(Client::connect(target).await?, skipped);
        let request = tokio::time::timeout(target.config.connect_timeout, request);
        request.await.map_err(|_| target.unreachable("the connection has gone silent"))?
    }

    async fn request(mut client: Client, skipped: &GtidSet) -> Result<Self, Fault> {
        let target = client.target.clone();
        let (server_id, silence_max) = (target.config.server_id, target.config.silence_max);
        let nanos = (silence_max / 4).min(HEARTBEAT_INTERVAL_MAX).as_nanos();
        let uuid = target.replica_uuid();
        // Each variable was renamed in 8.0.26.
        client
            .execute(&format!(
                "SET @source_binlog_checksum = 'CRC32', @master_binlog_checksum = 'CRC32', \
             @source_heartbeat_period = {nanos}, @master_heartbeat_period = {nanos}, \
             @replica_uuid = '{uuid}', @slave_uuid = '{uuid}', \
             net_write_timeout = {WRITE_TIMEOUT_SECONDS}, lc_messages = 'en_US'"
            ))
            .await?;

        let mut register = vec![REGISTER_REPLICA];
        register.put_u32_le(server_id);
        // No host, user, password, port, rank or source: failover tools must not take us for a server.
        register.put_bytes(0, 3 + 2 + 4 + 4);
        client.command(&register).await?;

        let skipped = encode(skipped);
        let mut dump = vec![DUMP_BY_GTID];
        dump.put_u16_le(THROUGH_GTID);
        dump.put_u32_le(server_id);
        // No file name, and the offset at which every file starts.
        dump.put_u32_le(0);
        dump.put_u64_le(4);
        dump.put_u32_le(u32::try_from(skipped.len()).unwrap_or(u32::MAX));
        dump.put_slice(&skipped);
        client.send_command(&dump).await?;
        let socket = client.take_socket()?;
        let blocking = socket.stream().set_nonblocking(false);
        let timed = socket.stream().set_read_timeout(Some(silence_max));
        blocking.and(timed).map_err(|error| target.unreachable(error))?;
        Ok(Self { target, packets: Packets::new(socket) })
    }

    /// Waits for the next event, which can then be read from `packets`.
    pub fn begin_event(&mut self) -> Result<(), Fault> {
        let mut first = [0];
        let begun = self.packets.begin().and_then(|()| self.packets.read_exact(&mut first));
        begun.map_err(|error| self.target.unreachable(error))?;
        match first {
            [OK] => Ok(()),
            [END] => Err(self.target.unreachable("it ended the stream")),
            [ERROR] => {
                let mut error = Vec::new();
                self.packets
                    .read_to_end(&mut error)
                    .map_err(|error| self.target.io_fault(&error))?;
                let error = QueryError::parse(&error, |code, message| match code {
                    CANNOT_SEND_BINLOG => refusal(&self.target, message),
                    _ => self.target.server_fault(code, message),
                });
                Err(error.map_or_else(|| self.target.malformed(), Fault::from))
            }
            _ => Err(self.target.malformed()),
        }
    }
}

/// Error 1236 has many causes, told apart by its message, which names only files and GTIDs. All are
/// retriable, as the checks of the next start can diagnose them better.
fn refusal(target: &Target, message: &str) -> Fault {
    let says = |words| message.contains(words);
    let (code, remedy) = if says("same server_uuid") {
        (
            HaltCode::ServerIdInUse,
            "stop the other connector that has this name and database.server.id, or change the id",
        )
    } else if says("purged") {
        (HaltCode::GtidsPurged, "start afresh with `rowferry reset FILE`")
    } else if says("more GTIDs") {
        (HaltCode::GtidsMissing, "start afresh with `rowferry reset FILE`")
    } else if says("anonymous") || says("GTID_MODE") || says("not open") {
        (
            HaltCode::SourceSettings,
            "keep log_bin and gtid_mode on; if anything was written without them, start afresh \
             with `rowferry reset FILE`",
        )
    } else {
        (
            HaltCode::BinlogDamaged,
            "point the connector at a replica whose binlog is whole, or start afresh with \
             `rowferry reset FILE`",
        )
    };
    let cause = format!("{target} cannot send its binlog: {}", message.trim_end_matches('.'));
    Fault::Retriable(Halt::new(code, cause, remedy))
}

/// Servers before 8.3 know only the form without tags.
fn encode(set: &GtidSet) -> Vec<u8> {
    const TAGGED: u64 = 1 << 56 | 1;
    let has_tags = set.sources().any(|(source, _)| !source.tag().is_empty());
    let count = set.sources().len() as u64;
    let mut bytes = Vec::new();
    bytes.put_u64_le(if has_tags { TAGGED | count << 8 } else { count });
    for (source, ranges) in set.sources() {
        bytes.put_slice(source.uuid.as_bytes());
        if has_tags {
            bytes.put_uint_le((source.tag().len() as u64) << 1, 1);
            bytes.put_slice(source.tag().as_bytes());
        }
        bytes.put_u64_le(ranges.len() as u64);
        for range in ranges {
            bytes.put_u64_le(range.start);
            bytes.put_u64_le(range.end);
        }
    }
    bytes
}
