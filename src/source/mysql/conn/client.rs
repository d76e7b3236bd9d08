//! A connection to the server: its packets, and queries in the text protocol.

use std::io::{self, Read, Write};
use std::str::FromStr;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;
use mysql_common::prelude::FromRow;
use mysql_common::proto::Text;
use mysql_common::proto::codec::PacketCodec;
use mysql_common::row::RowDeserializer;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::input::Input;
use super::socket::Socket;
use super::target::Target;
use crate::model::{Fault, Halt};
use crate::source::mysql::gtid::GtidSet;

pub(crate) const OK: u8 = 0x00;
pub(crate) const END: u8 = 0xFE;
pub(crate) const ERROR: u8 = 0xFF;
const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const PREPARE: u8 = 0x16;
const CLOSE_PREPARED: u8 = 0x19;
pub(super) const PACKET_BYTES_MAX: u32 = 1 << 30;
/// The most that a TLS record holds.
const READ_BYTES: usize = 16 << 10;
pub(crate) const NO_DATABASE: u16 = 1049;
pub(crate) const NO_COLUMN: u16 = 1054;
pub(crate) const NO_TABLE: u16 = 1146;
pub(crate) const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub(crate) const DEADLOCK: u16 = 1213;

/// Dropping it closes the connection at once, which frees its locks.
pub(crate) struct Client {
    pub target: Arc<Target>,
    /// The server's id for the connection.
    pub id: u32,
    pub version: (u16, u16, u16),
    pub is_mariadb: bool,
    /// The user and host that the server has matched us with, quoted.
    pub account: String,
    /// `None` once it has been taken.
    socket: Option<AsyncFd<Socket>>,
    codec: PacketCodec,
    input: BytesMut,
    packet: Vec<u8>,
    /// False until the answer to the last command has been read to its end.
    pub(super) is_idle: bool,
}

/// A fault, with the server's error number and SQLSTATE if it sent them. To some callers, some
/// errors are no fault.
pub(crate) struct QueryError {
    fault: Fault,
    answer: Option<(u16, String)>,
}

pub(crate) type QueryResult<T> = Result<T, QueryError>;

impl QueryError {
    /// `packet` is an error packet, after its first byte.
    pub fn parse(packet: &[u8], classify: impl FnOnce(u16, &str) -> Fault) -> Option<Self> {
        let mut fields = Input(packet);
        let code = fields.u16()?;
        let state =
            if fields.0.starts_with(b"#") { &fields.take("#HY000".len())?[1..] } else { b"" };
        let [state, message] = [state, fields.0].map(String::from_utf8_lossy);
        Some(Self { fault: classify(code, &message), answer: Some((code, state.into_owned())) })
    }

    pub fn answer(&self) -> Option<(u16, &str)> {
        self.answer.as_ref().map(|(code, state)| (*code, state.as_str()))
    }

    pub fn is(&self, codes: &[u16]) -> bool {
        self.answer().is_some_and(|(code, _)| codes.contains(&code))
    }
}

impl From<QueryError> for Fault {
    fn from(error: QueryError) -> Self {
        error.fault
    }
}

impl From<Fault> for QueryError {
    fn from(fault: Fault) -> Self {
        Self { fault, answer: None }
    }
}

impl From<Halt> for QueryError {
    fn from(halt: Halt) -> Self {
        Fault::Halt(halt).into()
    }
}

impl Client {
    pub(super) fn new(target: &Arc<Target>, socket: AsyncFd<Socket>) -> Self {
        let mut codec = PacketCodec::default();
        codec.max_allowed_packet = PACKET_BYTES_MAX as usize;
        let (id, version, is_mariadb, account, input, packet) = Default::default();
        let (target, socket) = (target.clone(), Some(socket));
        Self {
            target,
            id,
            version,
            is_mariadb,
            account,
            socket,
            codec,
            input,
            packet,
            is_idle: false,
        }
    }

    /// Runs one statement, and drops any rows that it gives.
    pub async fn execute(&mut self, sql: &str) -> QueryResult<()> {
        self.query(sql).await?;
        while self.next_row().await?.is_some() {}
        Ok(())
    }

    /// A conversion's error quotes the row, so it is not passed on.
    pub async fn rows<T: FromRow>(&mut self, sql: &str) -> QueryResult<Vec<T>> {
        let (columns, mut rows) = (self.query(sql).await?, Vec::new());
        while let Some(row) = self.next_row().await? {
            let row = ParseBuf(row).parse::<RowDeserializer<(), Text>>(columns.clone());
            rows.push(row.ok().and_then(|row| T::from_row_opt(row.into()).ok()));
        }
        Ok(rows.into_iter().collect::<Option<_>>().ok_or_else(|| self.target.malformed())?)
    }

    pub async fn row<T: FromRow>(&mut self, sql: &str) -> QueryResult<T> {
        Ok(self.rows(sql).await?.pop().ok_or_else(|| self.target.malformed())?)
    }

    /// Starts one statement. The connection takes no other until `next_row` has given all its rows.
    pub async fn query(&mut self, sql: &str) -> QueryResult<Arc<[Column]>> {
        self.send_command(&[&[QUERY], sql.as_bytes()].concat()).await?;
        // A statement without rows is answered with OK, which reads as a count of no columns.
        let count = Input(self.receive().await?).packed().ok_or_else(|| self.target.malformed())?;
        let columns = self.columns(count).await?;
        self.is_idle = count == 0;
        Ok(columns.into())
    }

    /// The values of the next row, each as [`Input::value`] reads it.
    pub async fn next_row(&mut self) -> QueryResult<Option<&[u8]>> {
        if !self.is_idle {
            // A row starts with the same byte if its first value is long.
            self.is_idle = matches!(self.receive().await?, end @ [END, ..] if end.len() < 9);
        }
        Ok((!self.is_idle).then_some(&self.packet))
    }

    /// Has the server parse and resolve one statement, without running it.
    pub async fn prepare(&mut self, sql: &str) -> QueryResult<()> {
        self.send_command(&[&[PREPARE], sql.as_bytes()].concat()).await?;
        let mut answer = Input(self.receive().await?);
        let (Some(OK), Some(id), Some(columns), Some(parameters)) =
            (answer.byte(), answer.array::<4>(), answer.u16(), answer.u16())
        else {
            return Err(self.target.malformed().into());
        };
        self.columns(parameters.into()).await?;
        self.columns(columns.into()).await?;
        // This command has no answer.
        self.codec.reset_seq_id();
        self.send(&[&[CLOSE_PREPARED], &id[..]].concat()).await?;
        self.is_idle = true;
        Ok(())
    }

    async fn columns(&mut self, count: usize) -> QueryResult<Vec<Column>> {
        let mut columns = Vec::new();
        for _ in 0..count {
            let column = ParseBuf(self.receive().await?).parse(());
            columns.push(column.map_err(|_| self.target.malformed())?);
        }
        if count > 0 && self.receive().await?.first() != Some(&END) {
            return Err(self.target.malformed().into());
        }
        Ok(columns)
    }

    /// Sends a command that is answered with OK.
    pub async fn command(&mut self, command: &[u8]) -> QueryResult<()> {
        self.send_command(command).await?;
        self.is_idle = self.receive().await?.first() == Some(&OK);
        if self.is_idle { Ok(()) } else { Err(self.target.malformed().into()) }
    }

    pub async fn send_command(&mut self, command: &[u8]) -> Result<(), Fault> {
        // The rest of an answer that failed, or was given up, must not pass for the next one.
        if !std::mem::take(&mut self.is_idle) {
            return Err(self.target.closed());
        }
        // A large row's buffers are not kept.
        (self.input, self.packet) = (self.input[..].into(), Vec::new());
        self.codec.reset_seq_id();
        self.send(command).await
    }

    pub(super) async fn send(&mut self, mut packet: &[u8]) -> Result<(), Fault> {
        let (target, mut output) = (&self.target, BytesMut::new());
        self.codec.encode(&mut packet, &mut output).map_err(|error| target.io_fault(&error))?;
        let socket = self.socket.as_mut().ok_or_else(|| target.closed())?;
        while !output.is_empty() {
            let sent =
                socket.async_io_mut(Interest::WRITABLE, |socket| socket.write(&output)).await;
            output.advance(sent.map_err(|error| target.io_fault(&error))?);
        }
        Ok(())
    }

    /// The next packet, unless it is an error, which ends the answer.
    pub(super) async fn receive(&mut self) -> QueryResult<&[u8]> {
        let Self { target, socket, codec, input, packet, .. } = self;
        packet.clear();
        while !codec.decode(input, packet).map_err(|error| target.io_fault(&error))? {
            let socket = socket.as_mut().ok_or_else(|| target.closed())?;
            let read = socket.async_io_mut(Interest::READABLE, |socket| read_into(socket, input));
            if read.await.map_err(|error| target.io_fault(&error))? == 0 {
                return Err(target.closed().into());
            }
        }
        let Some((&ERROR, error)) = packet.split_first() else { return Ok(packet) };
        self.is_idle = true;
        let error = QueryError::parse(error, |code, message| target.server_fault(code, message));
        Err(error.unwrap_or_else(|| target.malformed().into()))
    }

    /// Takes the socket out of the runtime. Nothing that it has given may be left unread.
    pub fn take_socket(&mut self) -> Result<Socket, Fault> {
        let socket = self.socket.take().filter(|_| self.input.is_empty());
        socket.map(AsyncFd::into_inner).ok_or_else(|| self.target.malformed())
    }

    pub(super) fn set_socket(&mut self, socket: AsyncFd<Socket>) {
        self.socket = Some(socket);
    }

    pub async fn executed(&mut self) -> Result<GtidSet, Fault> {
        self.gtids("SELECT @@GLOBAL.gtid_executed").await
    }

    /// The executed transactions that are in none of the server's binlog files.
    pub async fn purged(&mut self) -> Result<GtidSet, Fault> {
        self.gtids("SELECT @@GLOBAL.gtid_purged").await
    }

    /// The transactions that are being committed or applied.
    pub async fn owned(&mut self) -> Result<GtidSet, Fault> {
        // Each is followed by `#` and the id of its thread.
        self.gtids("SELECT REGEXP_REPLACE(@@GLOBAL.gtid_owned, '#[0-9]+', '')").await
    }

    /// Whether MySQL gives a GTID to every transaction from now on.
    pub async fn has_gtids(&mut self) -> Result<bool, Fault> {
        Ok(!self.is_mariadb && self.row("SELECT @@GLOBAL.gtid_mode = 'ON'").await?)
    }

    /// The one value that the statement gives, which is either server's GTIDs.
    pub async fn gtids<T: FromStr>(&mut self, sql: &str) -> Result<T, Fault> {
        self.row::<String>(sql).await?.parse().map_err(|_| self.target.malformed())
    }
}

/// Says goodbye if that takes no waiting, so that the server does not count an aborted client.
impl Drop for Client {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.as_mut().filter(|_| self.is_idle) {
            let _ = socket.get_mut().write(&[1, 0, 0, 0, QUIT]);
        }
    }
}

fn read_into(socket: &mut Socket, input: &mut BytesMut) -> io::Result<usize> {
    let start = input.len();
    input.resize(start + READ_BYTES, 0);
    let read = socket.read(&mut input[start..]);
    input.truncate(start + read.as_ref().unwrap_or(&0));
    read
}
