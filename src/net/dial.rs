//! Opens TCP connections, with the socket options that all of ours have.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

const KEEPALIVE_AFTER: Duration = Duration::from_secs(10);

/// The caller's timeout covers this and the login together. With `dead_after`, the connection fails
/// once the peer has acknowledged nothing for that long.
pub(crate) async fn dial(
    host: &str,
    port: u16,
    dead_after: Option<Duration>,
) -> io::Result<tokio::net::TcpStream> {
    let stream = tokio::net::TcpStream::connect((host, port)).await?;
    set_options(&SockRef::from(&stream), dead_after)?;
    Ok(stream)
}

/// `timeout` applies to each of the host's addresses, and then to each read and write.
pub(crate) fn dial_blocking(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut opened = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host, port).to_socket_addrs()? {
        opened = opened.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
    }
    let stream = opened?;
    set_options(&SockRef::from(&stream), None)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

fn set_options(socket: &SockRef<'_>, dead_after: Option<Duration>) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    match dead_after {
        #[cfg(target_os = "linux")]
        Some(_) => socket.set_tcp_user_timeout(dead_after),
        _ => Ok(()),
    }
}
