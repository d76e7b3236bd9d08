//! Just enough of each server's protocol for the proxy to tell its messages apart.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use memchr::memmem;

use crate::harness::scenario::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Whatever bytes had arrived.
    Bytes,
    /// A PostgreSQL message with this type byte.
    Postgres(u8),
    /// A pgoutput message with this type byte.
    Pgoutput(u8),
    /// A replication keepalive from the server.
    Keepalive,
    /// A MySQL packet that answers a command, or is part of the handshake.
    Mysql,
    /// A MySQL command with this code.
    Command(u8),
    /// A binlog event of this type. It starts at the sixth byte.
    Binlog(u8),
    /// A Kafka request with this API key, or the response to one.
    Kafka(i16),
}

impl Kind {
    pub const DATA_ROW: Self = Self::Postgres(b'D');
    pub const STREAM_START: Self = Self::Postgres(b'W');
    pub const RELATION: Self = Self::Pgoutput(b'R');
    pub const QUERY: Self = Self::Command(0x03);
    pub const BINLOG_DUMP: Self = Self::Command(0x1E);
    pub const PRODUCE: Self = Self::Kafka(0);
    pub const FETCH: Self = Self::Kafka(1);
    pub const LIST_OFFSETS: Self = Self::Kafka(2);
    pub const SASL_HANDSHAKE: Self = Self::Kafka(17);
    pub const API_VERSIONS: Self = Self::Kafka(18);
    pub const CREATE_TOPICS: Self = Self::Kafka(19);
    pub const ADD_PARTITIONS: Self = Self::Kafka(24);
    pub const END_TRANSACTION: Self = Self::Kafka(26);
    pub const SASL_AUTHENTICATE: Self = Self::Kafka(36);
}

pub struct Message {
    /// Tells the connections of one test run apart.
    pub connection: usize,
    pub from_client: bool,
    pub kind: Kind,
    /// The whole frame. A rule may change it.
    pub bytes: Vec<u8>,
}

impl Message {
    pub fn contains(&self, text: &str) -> bool {
        memmem::find(&self.bytes, text.as_bytes()).is_some()
    }

    /// Both are of one length.
    pub fn replace(&mut self, old: &[u8], new: &[u8]) {
        replace(&mut self.bytes, old, new);
    }
}

/// What the two directions of one connection know about each other.
pub struct Conversation {
    id: usize,
    server: Option<Server>,
    server_port: u16,
    proxy_port: u16,
    /// PostgreSQL answers a request for encryption with one bare byte.
    asked_for_encryption: AtomicBool,
    /// After it has been asked for its binlog, MySQL sends nothing else.
    is_dumping: AtomicBool,
    /// A Kafka response names only the correlation id of its request.
    requests: Mutex<HashMap<[u8; 4], Kind>>,
}

impl Conversation {
    pub fn new(server: Option<Server>, server_port: u16, proxy_port: u16) -> Self {
        let (asked_for_encryption, is_dumping, requests) = Default::default();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        Self { id, server, server_port, proxy_port, asked_for_encryption, is_dumping, requests }
    }

    pub fn read(&self, from_client: bool, input: &mut impl BufRead) -> io::Result<Message> {
        let arrived = input.fill_buf()?;
        let (&first, arrived) =
            (arrived.first().ok_or(io::ErrorKind::UnexpectedEof)?, arrived.len());
        let mut bytes = Vec::new();
        let kind = match self.server {
            None | Some(Server::Registry) => {
                extend(&mut bytes, input, arrived).map(|()| Kind::Bytes)
            }
            Some(Server::Postgres) => self.read_postgres(from_client, first, &mut bytes, input),
            Some(Server::Mysql) => self.read_mysql(from_client, &mut bytes, input),
            Some(Server::Kafka) => self.read_kafka(from_client, &mut bytes, input),
        }?;
        Ok(Message { connection: self.id, from_client, kind, bytes })
    }

    fn read_postgres(
        &self,
        from_client: bool,
        first: u8,
        bytes: &mut Vec<u8>,
        input: &mut impl Read,
    ) -> io::Result<Kind> {
        if !from_client && self.asked_for_encryption.swap(false, Ordering::SeqCst) {
            return extend(bytes, input, 1).map(|()| Kind::Bytes);
        }
        // The client's opening messages have no type byte, so they start with their length.
        let is_opening = first == 0;
        extend(bytes, input, usize::from(!is_opening))?;
        let length = extend_by_length(bytes, input)?;
        extend(bytes, input, length - 4)?;
        if is_opening {
            self.asked_for_encryption.store(length == 8, Ordering::SeqCst);
            return Ok(Kind::Bytes);
        }
        // The rows of a COPY have the same type byte, but as text they hold no zero.
        Ok(match (first, bytes.get(5), bytes.get(30)) {
            (b'd', Some(b'w'), Some(&tag)) if bytes[6] == 0 => Kind::Pgoutput(tag),
            (b'd', Some(b'k'), None) if bytes.get(6) == Some(&0) => Kind::Keepalive,
            _ => Kind::Postgres(first),
        })
    }

    /// Takes each packet for a whole message, which holds below 16 MiB.
    fn read_mysql(
        &self,
        from_client: bool,
        bytes: &mut Vec<u8>,
        input: &mut impl Read,
    ) -> io::Result<Kind> {
        extend(bytes, input, 4)?;
        let (length, sequence) = (u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]), bytes[3]);
        extend(bytes, input, length.try_into().unwrap())?;
        let is_event = !from_client && self.is_dumping.load(Ordering::SeqCst);
        let kind = match bytes[4..] {
            [code, ..] if from_client && sequence == 0 => Kind::Command(code),
            [0, _, _, _, _, event, ..] if is_event => Kind::Binlog(event),
            _ => Kind::Mysql,
        };
        self.is_dumping
            .fetch_or(matches!(kind, Kind::BINLOG_DUMP | Kind::Command(0x12)), Ordering::SeqCst);
        Ok(kind)
    }

    fn read_kafka(
        &self,
        from_client: bool,
        bytes: &mut Vec<u8>,
        input: &mut impl Read,
    ) -> io::Result<Kind> {
        let length = extend_by_length(bytes, input)?;
        extend(bytes, input, length)?;
        let mut requests = self.requests.lock().unwrap();
        if from_client {
            let kind = Kind::Kafka(i16::from_be_bytes([bytes[4], bytes[5]]));
            requests.insert(bytes[8..12].try_into().unwrap(), kind);
            return Ok(kind);
        }
        let kind = requests.remove(&bytes[4..8]).unwrap();
        // Not only metadata: the refusal of a write to a new partition names its leader too.
        self.advertise_proxy(bytes);
        Ok(kind)
    }

    /// A client connects to the address that the broker gives for itself, so give it the proxy's.
    fn advertise_proxy(&self, response: &mut [u8]) {
        replace(response, &broker_address(self.server_port), &broker_address(self.proxy_port));
    }
}

/// As Kafka's answers have it.
pub fn broker_address(port: u16) -> Vec<u8> {
    [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat()
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = memmem::find(bytes, old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}

fn extend(bytes: &mut Vec<u8>, input: &mut impl Read, count: usize) -> io::Result<()> {
    let start = bytes.len();
    bytes.resize(start + count, 0);
    input.read_exact(&mut bytes[start..])
}

/// Appends a four-byte length, and returns its value.
fn extend_by_length(bytes: &mut Vec<u8>, input: &mut impl Read) -> io::Result<usize> {
    extend(bytes, input, 4)?;
    Ok(u32::from_be_bytes(*bytes.last_chunk().unwrap()).try_into().unwrap())
}
