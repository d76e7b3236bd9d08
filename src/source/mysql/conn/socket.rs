//! A connection's socket, with or without TLS, which is read in large pieces.
//!
//! It does not block while the runtime drives it, for the login and for queries. The binlog's
//! thread then takes it and has it block.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};

use openssl::ssl::{ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const READ_BYTES: usize = 256 << 10;

pub(crate) enum Socket {
    Plain(Tcp),
    Secure(SslStream<Tcp>),
}

/// The buffer lies beneath TLS, which would otherwise make two calls for each record.
pub(crate) struct Tcp {
    reader: BufReader<TcpStream>,
    has_waited: bool,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        Self::Plain(Tcp { reader: BufReader::with_capacity(READ_BYTES, stream), has_waited: false })
    }

    /// Has the current runtime tell when it is ready.
    pub fn register(self) -> io::Result<AsyncFd<Self>> {
        // SAFETY: A socket owns its one descriptor, and closes it only when it is dropped.
        Ok(unsafe { AsyncFd::register(self) }?)
    }

    /// The handshake is still to be made.
    pub fn secure(self, session: Ssl) -> io::Result<Self> {
        let Self::Plain(tcp) = self else { return Ok(self) };
        Ok(Self::Secure(SslStream::new(session, tcp)?))
    }

    /// What the handshake waits for; `None` once it is done.
    pub fn continue_handshake(&mut self) -> io::Result<Option<Interest>> {
        let Self::Secure(secure) = self else { return Ok(None) };
        let Err(error) = secure.connect() else { return Ok(None) };
        match (error.code(), secure.ssl().verify_result()) {
            (ErrorCode::WANT_READ, _) => Ok(Some(Interest::READABLE)),
            (ErrorCode::WANT_WRITE, _) => Ok(Some(Interest::WRITABLE)),
            (_, X509VerifyResult::OK) => Err(io::Error::other(error)),
            (_, reason) => Err(io::Error::other(format!("{error}: {reason}"))),
        }
    }

    pub fn stream(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp.reader.get_ref(),
            Self::Secure(secure) => secure.get_ref().reader.get_ref(),
        }
    }

    /// Whether all that has come has been read, so that the next read may wait.
    pub fn is_drained(&self) -> bool {
        match self {
            Self::Plain(tcp) => tcp.reader.buffer().is_empty(),
            Self::Secure(secure) => {
                secure.get_ref().reader.buffer().is_empty() && secure.ssl().pending() == 0
            }
        }
    }

    /// Whether a read has gone to the network since this was last asked.
    pub fn take_has_waited(&mut self) -> bool {
        std::mem::take(match self {
            Self::Plain(tcp) => &mut tcp.has_waited,
            Self::Secure(secure) => &mut secure.get_mut().has_waited,
        })
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.stream().as_raw_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Secure(secure) => secure.read(buffer),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Secure(secure) => secure.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Tcp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.has_waited |= self.reader.buffer().is_empty();
        loop {
            return match self.reader.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read,
            };
        }
    }
}

impl Write for Tcp {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.reader.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
