use super::*;

pub fn config(streaming: bool) -> Arc<ConnectorConfig> {
    let required =
        ["name", "topic.prefix", "database.hostname", "database.user", "database.dbname"];
    let streaming = ("slot.streaming", if streaming { "true" } else { "false" });
    let settings = required.map(|key| (key, "x")).into_iter().chain([streaming]);
    Arc::new(ConnectorConfig::from_settings(settings).unwrap())
}

fn streams(streaming: bool) -> StreamedTransactions {
    let config = config(streaming);
    StreamedTransactions::new(config.clone(), SpillArea::new(&config.spill))
}

fn frame(tag: u8, xid: u32, rest: &[u8]) -> Vec<u8> {
    [b"w".as_slice(), &[0; 24], &[tag], &xid.to_be_bytes(), rest].concat()
}

fn start(xid: u32, is_first: bool) -> Vec<u8> {
    frame(b'S', xid, &[is_first.into()])
}

fn insert(xid: u32) -> Vec<u8> {
    frame(b'I', xid, b"\0\0\0\x07N\0\x01t\0\0\0\x01a")
}

fn stop() -> Vec<u8> {
    [b"w".as_slice(), &[0; 24], b"E"].concat()
}

fn abort(xid: u32, subtransaction: u32) -> Vec<u8> {
    frame(b'A', xid, &subtransaction.to_be_bytes())
}

fn commit(xid: u32) -> Vec<u8> {
    frame(b'c', xid, &[0; 25])
}

/// The subtransaction of each message that is replayed.
fn feed(streams: &mut StreamedTransactions, frames: &[Vec<u8>]) -> Result<Vec<u32>, StreamError> {
    let mut xids = Vec::new();
    for frame in frames {
        if let Step::Replay(mut replay) = streams.accept(frame.clone().into())? {
            while let Some((run, _)) = replay.next_run()? {
                xids.extend(run.iter().map(|spilled| spilled.xid));
            }
        }
    }
    Ok(xids)
}

fn whole_life() -> Vec<Vec<u8>> {
    let relation =
        frame(b'R', 1, b"\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff");
    let first = [start(1, true), relation, insert(2), insert(3), insert(4), insert(3), stop()];
    let second = [abort(1, 3), start(1, false), insert(1), stop(), commit(1)];
    [first.as_slice(), &second].concat()
}

#[test]
fn a_savepoint_that_is_rolled_back_frees_its_records_and_those_inside_it() {
    assert_eq!(feed(&mut streams(true), &whole_life()).ok().unwrap(), [1, 2, 1]);
}

#[test]
fn subtransactions_and_blocks_leave_little_in_memory() {
    let mut streams = streams(true);
    let frames = [vec![start(1, true)], (2..5000).map(insert).collect(), vec![stop()]].concat();
    assert!(feed(&mut streams, &frames).is_ok());
    let open = &streams.open[&1];
    assert_eq!((open.subtransactions.len(), open.spill.memory_bytes()), (SUBTRANSACTIONS_MAX, 0));
}

#[test]
fn a_stream_that_may_lack_a_part_or_is_one_too_many_is_asked_for_whole() {
    let too_many = (0..=OPEN_MAX as u32).flat_map(|xid| [start(xid, true), stop()]).collect();
    let twice = vec![start(1, true), stop(), start(1, true)];
    for frames in [vec![start(1, false)], vec![commit(1)], twice, too_many] {
        let outcome = feed(&mut streams(true), &frames);
        assert!(matches!(
            outcome,
            Err(StreamError::Fault(Fault::Reconnect {
                without: Some(crate::model::StreamFeature::OpenTransactions),
                ..
            }))
        ));
        // Or else the connector would start again without end.
        assert!(matches!(feed(&mut streams(false), &frames), Err(StreamError::Malformed)));
    }
}

#[test]
fn an_abort_of_what_was_never_streamed_is_passed_over() {
    for streaming in [true, false] {
        assert!(feed(&mut streams(streaming), &[abort(1, 2), abort(1, 1)]).is_ok());
    }
}

#[test]
fn damaged_streams_never_panic_or_keep_disk() {
    let (mut random, config) = (fastrand::Rng::with_seed(2), config(true));
    let (area, mut refused) = (SpillArea::new(&config.spill), 0);
    for _ in 0..2000 {
        let mut frames = whole_life();
        let (one, other) = (random.usize(..frames.len()), random.usize(..frames.len()));
        let index = random.usize(..frames[one].len());
        match random.u8(..3) {
            0 => frames[one][index] = random.u8(..),
            1 => frames[one].truncate(index),
            _ => frames.swap(one, other),
        }
        let outcome = feed(&mut StreamedTransactions::new(config.clone(), area.clone()), &frames);
        refused += usize::from(outcome.is_err());
        assert_eq!(area.used_bytes(), 0);
    }
    assert!(refused > 500);
}
