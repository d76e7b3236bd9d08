//! The replication connection's socket, with or without TLS.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::SslStream;
use postgres_protocol::message::frontend;

use super::target::{CONNECT_TIMEOUT, Target};
use super::tcp::Tcp;
use super::tls::{Encryption, Failure};
use crate::model::Fault;
use crate::net::dial::dial_blocking;

pub(crate) const READ_BYTES: usize = 512 << 10;

pub(crate) enum Socket {
    Plain(Tcp),
    Tls(SslStream<BufferedTcp>),
}

impl Socket {
    pub fn open(target: &Target, encryption: Encryption) -> Result<Self, Failure> {
        let tcp = dial_blocking(&target.host.name, target.host.port, CONNECT_TIMEOUT);
        let mut tcp = tcp.map_err(|error| target.unreachable(error))?;
        if encryption == Encryption::Off {
            return Ok(Self::Plain(Tcp::new(tcp)));
        }
        match ask_for_tls(&mut tcp).map_err(|error| target.unreachable(error))? {
            b'S' => Self::encrypt(target, tcp),
            b'N' if encryption == Encryption::IfOffered => Ok(Self::Plain(Tcp::new(tcp))),
            b'N' => Err(target.offers_no_tls().into()),
            _ => Err(target.unreachable("it did not answer the request for TLS").into()),
        }
    }

    fn encrypt(target: &Target, tcp: TcpStream) -> Result<Self, Failure> {
        let tcp = BufReader::with_capacity(READ_BYTES, Tcp::new(tcp));
        let buffered = BufferedTcp { tcp, may_wait: true };
        let session = target.tls_session().map_err(Fault::Halt)?.into_ssl(&target.host.name);
        let stream = session.and_then(|session| SslStream::new(session, buffered));
        let mut stream = stream.map_err(|error| target.unreachable(error))?;
        match stream.connect() {
            Ok(()) => Ok(Self::Tls(stream)),
            Err(error) if error.io_error().is_some() => Err(target.unreachable(error).into()),
            Err(error) => {
                Err(target.broken_login(format!("{error}: {}", stream.ssl().verify_result())))
            }
        }
    }

    pub fn tcp(&self) -> &Tcp {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(stream) => stream.get_ref().tcp.get_ref(),
        }
    }

    /// The hash of the server's certificate that SCRAM binds a login to, by RFC 5929.
    pub fn server_end_point(&self) -> Option<Vec<u8>> {
        let Self::Tls(stream) = self else { return None };
        let certificate = stream.ssl().peer_certificate()?;
        let digest = match certificate.signature_algorithm().object().nid().signature_algorithms() {
            Some(used) if matches!(used.digest, Nid::MD5 | Nid::SHA1) => MessageDigest::sha256(),
            used => MessageDigest::from_nid(used?.digest)?,
        };
        certificate.digest(digest).ok().map(|hash| hash.to_vec())
    }

    /// Gives all that has arrived, and waits only if that is nothing.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stream = match self {
            Self::Plain(tcp) => return tcp.read(buffer),
            Self::Tls(stream) => stream,
        };
        // OpenSSL gives one record to a call, and the server sends one for each row.
        let mut filled = 0;
        while filled < buffer.len() {
            stream.get_mut().may_wait = filled == 0;
            match stream.read(&mut buffer[filled..]) {
                Err(error) if filled == 0 => return Err(error),
                // An end or a fault shows again in the next call.
                Ok(0) | Err(_) => break,
                Ok(count) => filled += count,
            }
        }
        Ok(filled)
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(tcp) => tcp.stream.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes),
        }
    }
}

/// Feeds OpenSSL from one large read, where it would make two system calls for each record.
pub(crate) struct BufferedTcp {
    tcp: BufReader<Tcp>,
    may_wait: bool,
}

impl Read for BufferedTcp {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.tcp.buffer().is_empty() && !self.may_wait {
            return Err(ErrorKind::WouldBlock.into());
        }
        // To OpenSSL, any error but this one is the end of the session.
        let retriable =
            |error| if is_timeout(&error) { ErrorKind::WouldBlock.into() } else { error };
        self.tcp.read(output).map_err(retriable)
    }
}

impl Write for BufferedTcp {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tcp.get_mut().stream.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// Reads one byte alone, so that nothing sent before the handshake passes for encrypted.
fn ask_for_tls(tcp: &mut TcpStream) -> io::Result<u8> {
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    tcp.write_all(&request)?;
    match tcp.read_exact(&mut answer) {
        Err(error) if is_timeout(&error) => Err(io::Error::other("it does not answer")),
        read => read.map(|()| answer[0]),
    }
}
