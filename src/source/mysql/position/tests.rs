use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;
use crate::model::{Checkpoint, HaltCode, assert_part_frozen};
use crate::source::mysql::gtid::{DomainGtid, DomainGtids, XaStep};

/// A transaction, and where it ends.
type Logged = (Start, Coordinates, Option<XaStep>);

/// With GTIDs of two domains whose numbers sometimes fall, or with none.
fn any_log(random: &mut Rng, is_mariadb: bool) -> Vec<Logged> {
    let (mut file, mut offset, mut numbers, mut open) = (1, 4, [[0; 2]; 2], Vec::new());
    let transaction = |index: i64| {
        if random.u8(..8) == 0 {
            (file, offset) = (file + 1, 120);
        }
        let name = format!("binlog.{file:06}");
        let at = Coordinates::new(&*name, offset);
        offset += random.u64(50..500);
        let (domain, server) = (random.u32(..2), random.u32(..2));
        let number = &mut numbers[domain as usize][server as usize];
        *number += 1;
        let id =
            is_mariadb.then_some(GlobalId::Mariadb(DomainGtid { domain, server, number: *number }));
        let xa = match random.u8(..6) {
            0 => Some(XaStep::Prepare { name: index.to_string(), matters: true }),
            1 => open.pop().map(|name| XaStep::End { name }),
            _ => None,
        };
        open.extend(matches!(xa, Some(XaStep::Prepare { .. })).then(|| index.to_string()));
        (
            Start { id, at, committed_at_micros: index, ..Start::default() },
            Coordinates::new(name, offset),
            xa,
        )
    };
    (0..40).map(transaction).collect()
}

/// The transactions that a server would send.
fn sent<'a>(log: &'a [Logged], origin: &Origin) -> Vec<&'a Logged> {
    let is_sent = |(index, (start, ..)): &(usize, &Logged)| match (origin, start.id) {
        (Origin::After(gtids), Some(GlobalId::Mariadb(gtid))) => {
            gtids.of(gtid.domain).is_none_or(|last| {
                log[..*index].iter().any(|it| it.0.id == Some(GlobalId::Mariadb(last)))
            })
        }
        (Origin::At(at), _) => start.at.packed() >= at.packed(),
        _ => unreachable!(),
    };
    log.iter().enumerate().filter(is_sent).map(|(_, logged)| logged).collect()
}

#[test]
fn a_restart_from_any_place_brings_the_prepared_transactions_and_each_new_one_once() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let domains = random.bool().then(DomainGtids::default);
        let (mut log, first) =
            (any_log(&mut random, domains.is_some()), Coordinates::start_of("binlog.000001"));
        let retained = domains.clone().map_or(Retained::From(first.clone()), Retained::After);
        let shared = SharedTrail::new(Place::File(FilePosition::new(first, domains)));
        let mut trail = shared.lock();
        let pass = |(start, end, xa): &Logged| trail.pass((start, end), xa.clone(), false).unwrap();
        let positions = Vec::from_iter(log.iter().map(pass));
        let passed = random.usize(1..log.len());
        assert_eq!(trail.name_at(positions[passed].0), Some(log[passed].0.to_string()), "{seed}");
        let place = trail.at(positions[passed].0);
        assert_eq!(place.position(), positions[passed - 1].1, "{seed}");
        let Place::File(stored) = &place else { unreachable!() };

        let (origin, mut replay) = Replay::plan(place.clone(), &retained);
        let mut seen = |wanted| {
            let sights = sent(&log, &origin)
                .into_iter()
                .map(|(start, ..)| (start.committed_at_micros, replay.sight(start).unwrap()));
            let seen =
                Vec::from_iter(sights.filter(|it| it.1 == wanted).map(|it| it.0.to_string()));
            replay = Replay::plan(place.clone(), &retained).1;
            seen
        };
        assert_eq!(
            seen(Sight::New),
            Vec::from_iter((passed..log.len()).map(|it| it.to_string())),
            "{seed}"
        );
        let mut prepared = seen(Sight::Prepared);
        prepared.sort();
        assert_eq!(prepared, Vec::from_iter(stored.prepared.keys().cloned()), "{seed}");

        log[passed - 1].0.committed_at_micros = -1;
        let halt = sent(&log, &origin).into_iter().find_map(|it| replay.sight(&it.0).err());
        assert_eq!(halt.map(|halt| halt.code()), Some(HaltCode::GtidsMissing), "{seed}");
    }
}

#[test]
fn no_end_counts_as_visible_before_its_transactions_are() {
    let mut settled = 0;
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (log, mut ends) = (any_log(&mut random, false), Ends::default());
        let (mut written, mut committed, mut last) = (1, 0, 0);
        while committed < log.len() {
            let end = log[written - 1].1.clone();
            written = log.len().min(written + random.usize(..3));
            committed = written.min(committed + random.usize(..3));
            ends.saw_committing(end, (written - committed) as u64, Instant::now());
            let visible = ends.visible().map_or(0, Coordinates::packed);
            assert!(
                last <= visible && log[committed..].iter().all(|it| it.1.packed() > visible),
                "{seed}"
            );
            settled += usize::from(visible > last && committed < written);
            last = visible;
        }
    }
    assert!(settled > 100, "a server that is never quiet must make progress too");
}

#[test]
fn an_end_is_visible_once_it_is_as_old_as_the_delay() {
    let (mut ends, now, second) = (Ends::default(), Instant::now(), Duration::from_secs(1));
    let mut visible = |offset, at| {
        ends.saw_delayed(Coordinates::new("b.1", offset), second, at);
        ends.visible().map(|end| end.offset)
    };
    assert_eq!(
        [visible(5, now), visible(6, now + second), visible(6, now + 2 * second)],
        [None, Some(5), Some(6)]
    );
}

#[test]
fn positions_go_on_rising_on_another_server_and_once_gtids_are_on() {
    let mut place = FilePosition::new(Coordinates::new("a.000700", 900), None);
    for file in ["b.000002", "c.900000", "d.000001"] {
        let moved = place.clone().moved_to(Coordinates::start_of(file));
        assert!(moved.position() > place.position());
        assert!(moved.position().bytes_since(place.position()) <= 1 << 40);
        place = moved;
    }
    place.passed = format!("{}:1-9", uuid::Uuid::max()).parse().unwrap();
    assert_eq!(place.by_gtids(), None);
    place.has_all_gtids = true;
    assert_eq!(place.by_gtids().unwrap().position(), place.position());
}

#[test]
fn the_resume_token_is_frozen() {
    assert_part_frozen::<Checkpoint, ResumeToken>("binlog");
}
