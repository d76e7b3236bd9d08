//! The replication connection's TCP stream.
//!
//! The server writes each row by itself, and its kernel gathers those writes into large packets
//! only while it may not send. On loopback the server pays for both ends of each packet, so there
//! our receive buffer is kept small: it fills at the start of a pause, and the rest waits with the
//! sender. Elsewhere a small buffer would limit the stream to its size for each round trip.

use std::io::{self, Read};
use std::net::TcpStream;

use socket2::SockRef;

/// Within Linux's default limit. With much less the window can stay under one of loopback's 64 kB
/// segments, which the sender then holds back for 200 ms.
const LOOPBACK_RECEIVE_BYTES: usize = 200 << 10;
/// What a sender's buffer holds on loopback under Linux's default limit, with some to spare.
const LOOPBACK_SEND_BYTES: usize = 3 << 20;
/// A read that gives this much may have left more with the sender.
const FULL_READ_BYTES: usize = 16 << 10;

pub(crate) struct Tcp {
    pub stream: TcpStream,
    is_narrowed: bool,
}

impl Tcp {
    pub fn new(stream: TcpStream) -> Self {
        let is_narrowed = cfg!(target_os = "linux")
            && stream.peer_addr().is_ok_and(|peer| peer.ip().is_loopback())
            && SockRef::from(&stream).set_recv_buffer_size(LOOPBACK_RECEIVE_BYTES).is_ok();
        Self { stream, is_narrowed }
    }

    /// How much the server can write while we do not read. The receive buffer grows with the
    /// traffic, unless it has been narrowed.
    pub fn buffer_bytes(&self) -> usize {
        match self.is_narrowed {
            true => LOOPBACK_SEND_BYTES,
            false => SockRef::from(&self.stream).recv_buffer_size().unwrap_or_default(),
        }
    }
}

/// Gives what waits with the sender too, as each read makes room for it to come at once.
impl Read for Tcp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.stream.read(buffer)?;
        if self.is_narrowed && filled >= FULL_READ_BYTES {
            self.stream.set_nonblocking(true)?;
            // An end or a fault shows in the next call.
            while let Ok(count) = self.stream.read(&mut buffer[filled..]) {
                filled += count;
                if count < FULL_READ_BYTES {
                    break;
                }
            }
            self.stream.set_nonblocking(false)?;
        }
        Ok(filled)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    #[test]
    fn bursts_of_any_size_arrive_whole_and_a_read_still_waits_for_the_next() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tcp = Tcp::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let mut server = listener.accept().unwrap().0;
        let mut random = fastrand::Rng::with_seed(1);
        let bursts = [1, FULL_READ_BYTES, 300, 5 << 20, FULL_READ_BYTES - 1, 512 << 10, 1]
            .map(|bytes| Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(bytes)));
        thread::scope(|scope| {
            // A failure here closes the socket, which ends the writer's wait.
            let mut tcp = tcp;
            scope.spawn(|| {
                for burst in &bursts {
                    thread::sleep(std::time::Duration::from_millis(20));
                    server.write_all(burst).unwrap();
                }
                drop(server);
            });
            let (mut received, mut buffer) = (Vec::new(), vec![0; 512 << 10]);
            while let count @ 1.. = tcp.read(&mut buffer).unwrap() {
                received.extend_from_slice(&buffer[..count]);
            }
            assert!(received == bursts.concat());
        });
    }
}
