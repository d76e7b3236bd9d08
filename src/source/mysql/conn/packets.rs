//! The protocol's packets. One is read as a stream, since a compressed transaction is one packet.

use std::io::{self, ErrorKind, Read, Write};

/// A packet goes in parts of this size, and ends with the first that is shorter.
const PART_BYTES: usize = 0xFF_FFFF;

/// The kind of every error of the connection itself, which no error in its content has.
pub(crate) const LOST: ErrorKind = ErrorKind::ConnectionAborted;

/// Reading gives the current packet, and then nothing until the next is begun.
pub(crate) struct Packets<T> {
    pub transport: T,
    sequence: u8,
    left: usize,
    has_more_parts: bool,
}

impl<T> Packets<T> {
    /// `sequence` is the number of the next packet.
    pub fn new(transport: T, sequence: u8) -> Self {
        Self { transport, sequence, left: 0, has_more_parts: false }
    }
}

impl<T: Read> Packets<T> {
    /// The last packet must have been read to its end.
    pub fn begin(&mut self) -> io::Result<()> {
        let mut header = [0; 4];
        self.transport.read_exact(&mut header).map_err(lost)?;
        let [low, middle, high, sequence] = header;
        self.sequence = sequence.wrapping_add(1);
        self.left = usize::from_le_bytes(widen([low, middle, high]));
        self.has_more_parts = self.left == PART_BYTES;
        Ok(())
    }

    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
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

impl<T: Write> Packets<T> {
    pub fn send_command(&mut self, packet: &[u8]) -> io::Result<()> {
        self.sequence = 0;
        self.send(packet)
    }

    pub fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        let empty_end = packet.len().is_multiple_of(PART_BYTES).then_some(&[][..]);
        for part in packet.chunks(PART_BYTES).chain(empty_end) {
            let framed = [&part.len().to_le_bytes()[..3], &[self.sequence], part].concat();
            self.sequence = self.sequence.wrapping_add(1);
            self.transport.write_all(&framed).map_err(lost)?;
        }
        Ok(())
    }
}

fn widen(low: [u8; 3]) -> [u8; size_of::<usize>()] {
    std::array::from_fn(|index| low.get(index).copied().unwrap_or(0))
}

fn lost(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::new(LOST, "it closed the connection"),
        _ => io::Error::new(LOST, error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_come_whole_on_either_side_of_a_parts_size() {
        let sizes = [0, 1, PART_BYTES - 1, PART_BYTES, PART_BYTES + 1, 7];
        let mut sent = Packets::new(Vec::new(), 0);
        sizes.iter().for_each(|&size| sent.send(&vec![size as u8; size]).unwrap());
        let mut packets = Packets::new(&sent.transport[..], 0);
        for size in sizes {
            assert!(packets.receive().unwrap() == vec![size as u8; size], "{size}");
        }
        assert_eq!(packets.receive().unwrap_err().kind(), LOST);
    }
}
