//! The stream's socket. It blocks, on a thread of its own, and is read in large pieces.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::ssl::{Ssl, SslStream};

const READ_BYTES: usize = 256 << 10;

pub(crate) enum Socket {
    Plain(Tcp),
    Secure(SslStream<Tcp>),
}

/// The buffer lies beneath TLS, which would otherwise make two calls for each record.
#[derive(Debug)]
pub(crate) struct Tcp {
    reader: BufReader<TcpStream>,
    has_waited: bool,
}

impl Socket {
    pub fn open(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut opened = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            opened = opened.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = opened?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let reader = BufReader::with_capacity(READ_BYTES, stream);
        Ok(Self::Plain(Tcp { reader, has_waited: false }))
    }

    pub fn secure(self, session: Ssl) -> Result<Self, String> {
        let Self::Plain(tcp) = self else { return Ok(self) };
        session.connect(tcp).map(Self::Secure).map_err(|error| error.to_string())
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
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    Err(io::Error::new(ErrorKind::TimedOut, "the connection has gone silent"))
                }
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
