//! A replication connection: commands and framing.
//!
//! It is blocking, on a thread of its own. The server sends one small packet per row, and an
//! event loop would be woken for each, whether we wanted to read or not.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::frontend;

use super::cursor::{Cursor, Malformed};
use super::socket::{READ_BYTES, Socket, is_timeout};
use super::target::{START_AFRESH, Target};
use super::tls::Failure;
use crate::model::{Fault, Halt, HaltCode};

/// The server speaks at least every half `wal_sender_timeout`, which we keep to a minute.
pub(crate) const SILENCE_MAX: Duration = Duration::from_secs(90);
const END_TIMEOUT: Duration = Duration::from_secs(5);
/// The only objects that a stream looks up by name are its publications.
const UNDEFINED_OBJECT: &str = "42704";
const HEADER_BYTES: usize = 5;
/// The server cannot build a larger message.
const MESSAGE_BYTES_MAX: usize = 1 << 30;

pub(crate) struct Wire {
    pub target: Arc<Target>,
    socket: Socket,
    scratch: Box<[u8]>,
    /// Whole messages, ready to be taken.
    whole: Bytes,
    /// The start of a message that has not all arrived.
    partial: BytesMut,
    is_streaming: bool,
    /// Whether the last fault was a [`Failure::Rejected`].
    pub was_rejected: bool,
}

pub(crate) struct Message {
    pub tag: u8,
    pub body: Bytes,
}

impl Wire {
    pub fn new(target: &Arc<Target>, socket: Socket) -> Self {
        Self {
            target: target.clone(),
            socket,
            scratch: vec![0; READ_BYTES / 8].into(),
            whole: Bytes::new(),
            partial: BytesMut::new(),
            is_streaming: false,
            was_rejected: false,
        }
    }

    /// Has [`fill`](Self::fill) read up to about so many bytes, and gives how many.
    pub fn limit_reads(&mut self, bytes: usize) -> usize {
        if self.scratch.len() != bytes.next_power_of_two() {
            self.scratch = vec![0; bytes.next_power_of_two()].into();
        }
        self.scratch.len()
    }

    /// Runs a command, and gives the values of its last row.
    pub fn command(&mut self, command: &str) -> Result<Vec<String>, Fault> {
        self.send(|buffer| frontend::query(command, buffer))?;
        let mut values = Vec::new();
        loop {
            match self.answer()? {
                Message { tag: b'D', body } => {
                    values = row_values(body).map_err(|Malformed| self.malformed())?
                }
                Message { tag: b'Z', .. } => return Ok(values),
                _ => {}
            }
        }
    }

    /// Runs a command that turns the connection into a stream. Reads then wait `poll` at most.
    pub fn start_copy(&mut self, command: &str, poll: Duration) -> Result<(), Fault> {
        self.send(|buffer| frontend::query(command, buffer))?;
        while self.answer()?.tag != b'W' {}
        self.is_streaming = true;
        self.set_poll(poll)
    }

    /// How long a read of the stream waits.
    pub fn set_poll(&mut self, poll: Duration) -> Result<(), Fault> {
        let set = self.socket.tcp().stream.set_read_timeout(Some(poll));
        set.map_err(|error| self.target.unreachable(error))
    }

    /// How much the server can write while we do not read.
    pub fn buffer_bytes(&self) -> usize {
        self.socket.tcp().buffer_bytes()
    }

    pub fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.send(|buffer| frontend::CopyData::new(data).map(|message| message.write(buffer)))
    }

    /// Says goodbye, so that the server frees the slot without logging an error.
    pub fn terminate(&mut self) {
        let _ = self.send(|buffer| {
            frontend::terminate(buffer);
            Ok(())
        });
    }

    /// Gives the server a moment to close the connection, by when it has freed what that held.
    pub fn await_end(&mut self) {
        let since = Instant::now();
        while since.elapsed() < END_TIMEOUT && self.fill().is_ok() {}
    }

    /// The next message that has been read. An error from the server is a fault.
    fn take(&mut self) -> Result<Option<Message>, Fault> {
        let Some(Message { tag, body }) = split_message(&mut self.whole) else { return Ok(None) };
        if tag == b'E' {
            let field =
                |kind| body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[kind]));
            let text = |kind| String::from_utf8_lossy(field(kind).unwrap_or_default());
            if self.is_streaming && text(b'C') == UNDEFINED_OBJECT {
                let cause = format!(
                    "changes that were made while a publication was missing cannot be decoded: {}",
                    text(b'M')
                );
                return Err(Halt::new(HaltCode::Publication, cause, START_AFRESH).into());
            }
            let fault = self.target.server_fault(&text(b'C'), &text(b'M'));
            return Err(self.note(Failure::answered(&text(b'C'), fault)));
        }
        Ok(Some(Message { tag, body }))
    }

    /// The next frame of the stream that has been read.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Fault> {
        while let Some(message) = self.take()? {
            match message.tag {
                b'd' => return Ok(Some(message.body)),
                b'c' | b'C' => return Err(self.target.unreachable("it ended the stream")),
                b'N' | b'S' => {}
                _ => return Err(self.malformed()),
            }
        }
        Ok(None)
    }

    /// Reads once, after every message has been taken, and says how many bytes came.
    pub fn fill(&mut self) -> Result<usize, Fault> {
        let count = match self.socket.read(&mut self.scratch) {
            Ok(0) => return Err(self.target.unreachable("it closed the replication connection")),
            Ok(count) => count,
            Err(error) if is_timeout(&error) => return Ok(0),
            // Under TLS 1.3, this is where we hear that our certificate was refused.
            Err(error) => return Err(self.note(self.target.broken_login(error))),
        };
        // Rows keep their buffer alive, so each read gets one that is no larger than it needs.
        // A long message gets all its room at once, as to grow would hold two copies of it.
        let long = message_bytes(&self.partial).filter(|&it| it > 4 * READ_BYTES);
        if let Some(length) = long.filter(|&length| length > self.partial.capacity()) {
            let mut whole = BytesMut::with_capacity(length + READ_BYTES);
            whole.put_slice(&self.partial);
            self.partial = whole;
        }
        self.partial.reserve(count);
        self.partial.put_slice(&self.scratch[..count]);
        let end = whole_bytes(&self.partial).map_err(|Malformed| self.malformed())?;
        if end > 0 {
            let rest = BytesMut::from(&self.partial[end..]);
            self.partial.truncate(end);
            self.whole = std::mem::replace(&mut self.partial, rest).freeze();
        }
        Ok(count)
    }

    #[cold]
    fn note(&mut self, failure: Failure) -> Fault {
        self.was_rejected = matches!(failure, Failure::Rejected(_));
        failure.into()
    }

    pub fn answer(&mut self) -> Result<Message, Fault> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            if self.fill()? == 0 {
                return Err(self.target.unreachable("it does not answer"));
            }
        }
    }

    pub fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let mut buffer = BytesMut::new();
        let sent = write(&mut buffer).and_then(|()| self.socket.write_all(&buffer));
        sent.map_err(|error| self.target.unreachable(error))
    }

    pub fn malformed(&self) -> Fault {
        let cause = format!("{} sent a malformed message", self.target);
        let remedy = "connect to the database directly rather than through a pooler or proxy";
        Halt::new(HaltCode::Protocol, cause, remedy).into()
    }
}

/// How much of `bytes` is whole messages.
pub(crate) fn whole_bytes(bytes: &[u8]) -> Result<usize, Malformed> {
    let mut end = 0;
    while let Some(length) = message_bytes(&bytes[end..]) {
        if !(HEADER_BYTES..=MESSAGE_BYTES_MAX).contains(&length) {
            return Err(Malformed);
        }
        if end + length > bytes.len() {
            break;
        }
        end += length;
    }
    Ok(end)
}

/// Takes the first of some whole messages.
#[inline]
pub(crate) fn split_message(whole: &mut Bytes) -> Option<Message> {
    let mut body = whole.split_to(message_bytes(whole)?);
    let tag = body.get_u8();
    body.advance(HEADER_BYTES - 1);
    Some(Message { tag, body })
}

/// The length, with its tag, of the message that `bytes` starts with.
fn message_bytes(bytes: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *bytes.first_chunk::<HEADER_BYTES>()?;
    let length = usize::try_from(u32::from_be_bytes(length)).unwrap_or(usize::MAX);
    Some(length.saturating_add(1))
}

pub(crate) fn row_values(body: Bytes) -> Result<Vec<String>, Malformed> {
    let mut body = Cursor(body);
    let value = |body: &mut Cursor| {
        let length = usize::try_from(body.i32()?).unwrap_or_default();
        Ok(String::from_utf8_lossy(&body.bytes(length)?).into_owned())
    };
    (0..body.u16()?).map(|_| value(&mut body)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_the_server_could_not_send_is_refused_before_its_bytes_come() {
        let whole =
            |length: u32| whole_bytes(&[&b"c\0\0\0\x04d"[..], &length.to_be_bytes()].concat());
        assert_eq!(
            [3, 4, (1 << 30) - 1, 1 << 30].map(whole),
            [Err(Malformed), Ok(10), Ok(5), Err(Malformed)]
        );
    }
}
