//! Asks the server for its binlog, and classifies its refusals.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::events::Event;
use super::framing::{FrameError, Framer};
use super::packets::Packets;
use crate::model::{Fault, Halt, HaltCode};
use crate::source::mysql::catalog::access::PRIVILEGE_DENIED;
use crate::source::mysql::catalog::readers;
use crate::source::mysql::conn::{Client, END, ERROR, OK, QueryError, Socket, Target};
use crate::source::mysql::gtid::GtidSet;
use crate::source::mysql::position::{Coordinates, Origin};

const REGISTER_REPLICA: u8 = 0x15;
const DUMP: u8 = 0x12;
const DUMP_BY_GTID: u8 = 0x1E;
const UNTIL_THE_END: u16 = 0x01;
const THROUGH_GTID: u16 = 0x04;
const ACCESS_DENIED: u16 = 1045;
/// MariaDB leaves the SQL of rows out unless it is asked for.
const WITH_ANNOTATIONS: u16 = 2;
const CANNOT_SEND_BINLOG: u16 = 1236;
const SERVER_ID_TAKEN: u16 = 4052;
const HEARTBEAT_INTERVAL_MAX: Duration = Duration::from_secs(2);
/// The server's largest. While Kafka is stalled we do not read, and must not be dropped for it.
const WRITE_TIMEOUT_SECONDS: u32 = 31_536_000;

/// A connection that has become a stream of events, and that blocks.
pub(crate) struct Dump {
    pub target: Arc<Target>,
    pub packets: Packets<Socket>,
    framer: Framer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// As the connector, in place of any earlier stream of it.
    Endless,
    /// As nobody, beside that stream.
    PresentEnd,
}

impl Dump {
    pub async fn start(target: &Arc<Target>, origin: &Origin, reach: Reach) -> Result<Self, Fault> {
        let request = Self::request(Client::connect(target).await?, origin, reach);
        let request = tokio::time::timeout(target.config.connect_timeout, request);
        request.await.map_err(|_| target.unreachable("the connection has gone silent"))?
    }

    async fn request(mut client: Client, origin: &Origin, reach: Reach) -> Result<Self, Fault> {
        let target = client.target.clone();
        let silence_max = target.config.silence_max;
        let nanos = (silence_max / 4).min(HEARTBEAT_INTERVAL_MAX).as_nanos();
        // MySQL renamed each variable in 8.0.26. MariaDB sends its own events to a reader of level 4.
        let mut settings = format!(
            "SET @source_binlog_checksum = 'CRC32', @master_binlog_checksum = 'CRC32', \
             @source_heartbeat_period = {nanos}, @master_heartbeat_period = {nanos}, \
             @mariadb_slave_capability = 4, net_write_timeout = {WRITE_TIMEOUT_SECONDS}, lc_messages = 'en_US'"
        );
        if let Origin::After(gtids) = origin {
            settings += &format!(", @slave_connect_state = '{gtids}', @slave_gtid_strict_mode = 1");
        }
        if reach == Reach::Endless {
            settings +=
                &format!(", @replica_uuid = '{0}', @slave_uuid = '{0}'", target.replica_uuid());
        }
        client.execute(&settings).await?;
        let (flags, server_id) = match reach {
            Reach::Endless if client.is_mariadb && target.config.has_queries => {
                (WITH_ANNOTATIONS, target.config.server_id)
            }
            Reach::Endless => (0, target.config.server_id),
            Reach::PresentEnd => (UNTIL_THE_END, 0),
        };
        if reach == Reach::Endless {
            register(&mut client).await?;
        }
        client.send_command(&command(origin, flags, server_id)).await?;
        let socket = client.take_socket()?;
        let blocking = socket.stream().set_nonblocking(false);
        let timed = socket.stream().set_read_timeout(Some(silence_max));
        blocking.and(timed).map_err(|error| target.unreachable(error))?;
        Ok(Self { target, packets: Packets::new(socket), framer: Framer::new() })
    }

    /// Waits for the next packet, and gives `handle` its events. False if the server has no more.
    /// `file` is for an error to name.
    pub fn read(
        &mut self,
        file: &str,
        handle: &mut dyn FnMut(&Event<'_>) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        if !self.begin_event()? {
            return Ok(false);
        }
        self.framer.read(&mut self.packets, handle).map(|()| true).map_err(|error| match error {
            FrameError::Lost(error) => self.target.unreachable(error),
            FrameError::Handler(fault) => fault,
            // The damage may have been done on the way.
            FrameError::Damaged(what) => Fault::Retriable(Halt::new(
                HaltCode::BinlogDamaged,
                format!("an event in {file} of {} {what}", self.target),
                "check the file with `mysqlbinlog --verify-binlog-checksum`; point the connector at \
                 a replica whose binlog is whole, or start afresh with `rowferry reset FILE`",
            )),
        })
    }

    fn begin_event(&mut self) -> Result<bool, Fault> {
        let mut first = [0];
        let begun = self.packets.begin().and_then(|()| self.packets.read_exact(&mut first));
        begun.map_err(|error| self.target.unreachable(error))?;
        match first {
            [OK] => Ok(true),
            [END] => Ok(false),
            [ERROR] => {
                let mut error = Vec::new();
                self.packets
                    .read_to_end(&mut error)
                    .map_err(|error| self.target.io_fault(&error))?;
                let error = QueryError::parse(&error, |code, message| match code {
                    CANNOT_SEND_BINLOG | SERVER_ID_TAKEN => refusal(&self.target, message),
                    // MariaDB's answer to a user who may not replicate.
                    ACCESS_DENIED => self.target.server_fault(PRIVILEGE_DENIED, message),
                    _ => self.target.server_fault(code, message),
                });
                Err(error.map_or_else(|| self.target.malformed(), Fault::from))
            }
            _ => Err(self.target.malformed()),
        }
    }
}

async fn register(client: &mut Client) -> Result<(), Fault> {
    if client.is_mariadb {
        take_stream_lock(client).await?;
    }
    let mut register = vec![REGISTER_REPLICA];
    register.put_u32_le(client.target.config.server_id);
    // No host, user, password, port, rank or source: failover tools must not take us for a server.
    register.put_bytes(0, 3 + 2 + 4 + 4);
    Ok(client.command(&register).await?)
}

/// An earlier stream of ours may hold it, which the server would end in a moment anyway.
async fn take_stream_lock(client: &mut Client) -> Result<(), Fault> {
    let lock = readers::stream_lock(client);
    if let Some(holder) =
        client.row::<Option<u64>>(&format!("SELECT IS_USED_LOCK('{lock}')")).await?
    {
        // It has ended by itself, or is another user's.
        client
            .execute(&format!("KILL {holder}"))
            .await
            .or_else(|error| error.answer().map(drop).ok_or(error))?;
    }
    Ok(client.execute(&format!("DO GET_LOCK('{lock}', 2)")).await?)
}

fn command(origin: &Origin, flags: u16, server_id: u32) -> Vec<u8> {
    const FIRST: u32 = Coordinates::FIRST_OFFSET as u32;
    let (file, offset) = match origin {
        Origin::Skipping(skipped) => {
            let (mut command, skipped) = (vec![DUMP_BY_GTID], encode(skipped));
            command.put_u16_le(flags | THROUGH_GTID);
            command.put_u32_le(server_id);
            // No file name.
            command.put_u32_le(0);
            command.put_u64_le(FIRST.into());
            command.put_u32_le(u32::try_from(skipped.len()).unwrap_or(u32::MAX));
            command.put_slice(&skipped);
            return command;
        }
        // What then comes again is left out, like all that lies before the stored position.
        Origin::At(at) => (&*at.file, at.offset.try_into().unwrap_or(FIRST)),
        Origin::After(_) => ("", FIRST),
    };
    let mut command = vec![DUMP];
    command.put_u32_le(offset);
    command.put_u16_le(flags);
    command.put_u32_le(server_id);
    command.put_slice(file.as_bytes());
    command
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
    } else if says("purged") || says("Could not find") {
        (HaltCode::GtidsPurged, "start afresh with `rowferry reset FILE`")
    } else if says("more GTIDs")
        || says("file size")
        || says("not in the master's")
        || says("missing the GTID")
    {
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
