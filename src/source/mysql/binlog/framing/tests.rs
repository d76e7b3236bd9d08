use fastrand::Rng;

use super::*;
use crate::source::mysql::binlog::packets::Packets;

type Seen = Vec<(u8, Vec<u8>)>;

/// Gives a few bytes at a time, as a network may.
struct Trickle<'a>(&'a [u8], Rng);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.1.usize(1..40).min(buffer.len());
        self.0.read(&mut buffer[..count])
    }
}

fn event(kind: u8, body: &[u8], has_checksum: bool) -> Vec<u8> {
    let size = (HEADER_BYTES + body.len() + usize::from(has_checksum) * CHECKSUM_BYTES) as u32;
    let mut event =
        [&[0, 0, 0, 0, kind, 1, 0, 0, 0][..], &size.to_le_bytes(), &[0; 6], body].concat();
    if has_checksum {
        event.extend(crc32fast::hash(&event).to_le_bytes());
    }
    event
}

fn compressed(content: &[u8]) -> Vec<u8> {
    event(kind::COMPRESSED, &[&[2, 1, 0, 9, 2, 7, 7, 0], content].concat(), true)
}

/// An event, compressed or not, and what it holds.
fn any_event(random: &mut Rng) -> (Vec<u8>, Seen) {
    let (is_compressed, count) = (random.bool(), random.usize(1..5));
    let mut any =
        || (random.u8(30..33), (0..random.usize(..200)).map(|_| random.u8(..4)).collect());
    let held: Seen = (0..if is_compressed { count } else { 1 }).map(|_| any()).collect();
    let events = held.iter().flat_map(|(kind, body)| event(*kind, body, !is_compressed));
    let bytes: Vec<u8> = events.collect();
    (
        if is_compressed { compressed(&zstd::encode_all(&bytes[..], 1).unwrap()) } else { bytes },
        held,
    )
}

fn packets(events: &[Vec<u8>]) -> Vec<u8> {
    let mut packets = Packets::new(Vec::new());
    events.iter().for_each(|event| packets.send(event));
    packets.transport
}

/// The events of the packets that were read without an error, and the error that ended it.
fn read_all(bytes: &[u8], seed: u64) -> (Seen, FrameError) {
    let mut packets = Packets::new(Trickle(bytes, Rng::with_seed(seed)));
    let (mut framer, mut seen) = (Framer::new(), Seen::new());
    loop {
        let mut unchecked = Seen::new();
        let read = packets.begin().map_err(FrameError::from).and_then(|()| {
            framer.read(&mut packets, &mut |event| {
                unchecked.push((event.kind, event.body.to_vec()));
                Ok(())
            })
        });
        match read {
            Ok(()) => seen.extend(unchecked),
            Err(error) => return (seen, error),
        }
    }
}

#[test]
fn a_stream_that_is_cut_anywhere_gives_its_whole_events_and_is_lost_not_damaged() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (events, held): (Vec<_>, Vec<_>) = (0..5).map(|_| any_event(&mut random)).unzip();
        let bytes = packets(&events);
        let cut = if seed % 3 == 0 { bytes.len() } else { random.usize(..bytes.len()) };
        let whole = (1..=events.len()).filter(|&n| packets(&events[..n]).len() <= cut).count();
        let (seen, error) = read_all(&bytes[..cut], seed);
        assert_eq!(seen, held[..whole].concat(), "{seed}");
        assert!(matches!(error, FrameError::Lost(_)), "{seed}: {error:?}");
    }
}

#[test]
fn any_flipped_bit_is_noticed() {
    for seed in 0..2000 {
        let mut random = Rng::with_seed(seed);
        let (mut event, _) = any_event(&mut random);
        let index = random.usize(..event.len());
        event[index] ^= 1 << random.u8(..8);
        // Only a file's first event may say that there are no checksums.
        if event[4] != kind::FORMAT {
            let (seen, error) = read_all(&packets(&[event]), seed);
            assert!(
                seen.is_empty() && matches!(error, FrameError::Damaged(_)),
                "{seed}: {error:?}"
            );
        }
    }
}

#[test]
fn a_compressed_transaction_that_does_not_inflate_is_damaged_though_its_checksum_holds() {
    let whole = zstd::encode_all(&event(30, &[7; 500], false)[..], 1).unwrap();
    let half_an_event = zstd::encode_all(&event(30, &[7; 500], false)[..99], 1).unwrap();
    for content in [&whole[..whole.len() - 2], b"not zstd", &half_an_event] {
        let (seen, error) = read_all(&packets(&[compressed(content)]), 0);
        assert!(seen.is_empty() && matches!(error, FrameError::Damaged(_)), "{error:?}");
    }
}

#[test]
fn each_file_says_whether_it_has_checksums() {
    let events = [
        event(kind::FORMAT, &[4, 0, 0, 0, 0, 0, 0], false),
        event(30, b"bare", false),
        event(kind::FORMAT, &[4, 0, 1], true),
        event(30, b"summed", true),
    ];
    let (seen, _) = read_all(&packets(&events), 0);
    assert_eq!([&seen[1].1[..], &seen[3].1[..]], [&b"bare"[..], b"summed"]);
}

#[test]
fn an_event_that_is_larger_than_a_server_sends_is_refused_before_it_is_read() {
    let mut claim = event(30, &[], false);
    claim[9..13].copy_from_slice(&u32::MAX.to_le_bytes());
    for event in [compressed(&zstd::encode_all(&claim[..], 1).unwrap()), claim] {
        let (_, error) = read_all(&packets(&[event]), 0);
        assert!(matches!(error, FrameError::Damaged(what) if what.contains("1 GiB")), "{error:?}");
    }
}
