//! The binlog's packets. Each is read piece by piece, as a whole compressed transaction is one.

use std::io::{self, ErrorKind, Read};

/// A packet goes in parts of this size, and ends with the first that is shorter.
const PART_BYTES: usize = 0xFF_FFFF;

/// The kind of every error of the connection itself, which no error in its content has.
pub(super) const LOST: ErrorKind = ErrorKind::ConnectionAborted;

/// Reading gives the current packet, and then nothing until the next is begun.
pub(crate) struct Packets<T> {
    pub transport: T,
    left: usize,
    has_more_parts: bool,
}

impl<T> Packets<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, left: 0, has_more_parts: false }
    }
}

impl<T: Read> Packets<T> {
    /// The last packet must have been read to its end.
    pub fn begin(&mut self) -> io::Result<()> {
        let mut header = [0; 4];
        self.transport.read_exact(&mut header).map_err(lost)?;
        let [low, middle, high, _sequence] = header;

        self.left = u32::from_le_bytes([low, middle, high, 0]) as usize;
        self.has_more_parts = self.left == PART_BYTES;
        Ok(())
    }

    #[cfg(test)]
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        self.begin()?;
        let mut packet = Vec::new();
        self.read_to_end(&mut packet)?;
        Ok(packet)
    }
}

impl<T: Read> Read for Packets<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 && self.has_more_parts {
            self.begin()?;
        }
        let wanted = buffer.len().min(self.left);
        if wanted == 0 {
            return Ok(0);
        }
        match self.transport.read(&mut buffer[..wanted]).map_err(lost)? {
            0 => Err(lost(ErrorKind::UnexpectedEof.into())),
            count => {
                self.left -= count;
                Ok(count)
            }
        }
    }
}

#[cfg(any(test, fuzzing))]
impl Packets<Vec<u8>> {
    /// Appends a packet as a server would send it.
    pub fn send(&mut self, packet: &[u8]) {
        let empty_end = packet.len().is_multiple_of(PART_BYTES).then_some(&[][..]);
        for part in packet.chunks(PART_BYTES).chain(empty_end) {
            self.transport.extend([&part.len().to_le_bytes()[..3], &[0], part].concat());
        }
    }
}

fn lost(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::new(LOST, "it closed the connection"),
        ErrorKind::WouldBlock => io::Error::new(LOST, "the connection has gone silent"),
        _ => io::Error::new(LOST, error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_come_whole_on_either_side_of_a_parts_size() {
        let sizes = [0, 1, PART_BYTES - 1, PART_BYTES, PART_BYTES + 1, 7];
        let mut sent = Packets::new(Vec::new());
        sizes.iter().for_each(|&size| sent.send(&vec![size as u8; size]));
        let mut packets = Packets::new(&sent.transport[..]);
        for size in sizes {
            assert!(packets.receive().unwrap() == vec![size as u8; size], "{size}");
        }
        assert_eq!(packets.receive().unwrap_err().kind(), LOST);
    }
}
