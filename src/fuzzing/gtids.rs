//! The input is two GTID sets, and then single GTIDs to pass.

use crate::model::Position;
use crate::model::fuzz::{Script, Target, words};
use crate::source::gtid::{BinlogPosition, DomainGtids, Gtid, GtidSet, GtidTrail};

const A: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
const B: &str = "BBBBBBBB-0000-1111-2222-BBBBBBBBBBBB";

pub(super) const TARGET: Target = Target {
    name: "gtids",
    run: |input| run(input).is_some(),
    seeds,
    words: || {
        words(&format!(
            "{A} ,{A}: ,{B}: :tag: 0-1-5, :1-9 :9223372036854775806 -4611686018427387904"
        ))
    },
};

fn seeds() -> Vec<Vec<u8>> {
    let seed = |parts: &[&str]| {
        let parts: Vec<_> = parts.iter().map(|part| part.replace('A', A).replace('B', B)).collect();
        Script::write(&[], &parts)
    };
    vec![
        seed(&["", "", "A:1"]),
        seed(&["A:1-5:7:9-20", "A:3-10", "A:6", "A:8", "A:21", "A:22", "A:2"]),
        seed(&["B:2,\nA:4-5:1-2:tag:1-3:9", "A:tag:2,B:1-9", "A:tag:4", "B:1"]),
        seed(&["A:1-9223372036854775805", "A:5-9223372036854775806", "A:9223372036854775806"]),
    ]
}

fn run(input: &[u8]) -> Option<()> {
    let mut parts = Script(input).parts().map(String::from_utf8_lossy);
    let (one, other) = (set(&parts.next()?)?, set(&parts.next().unwrap_or_default())?);
    let only = one.without(&other);
    let shared = one.without(&only);
    assert_eq!(set(&format!("{only},{shared}")).as_ref(), Some(&one));
    assert_eq!(shared, other.without(&other.without(&one)));
    assert_eq!(only.count() + shared.count(), one.count());
    assert_eq!(only.is_empty(), other.contains_all(&one));

    let mut trail = GtidTrail::new(BinlogPosition::new(one.clone()));
    for text in parts {
        let gtid: Gtid = text.parse().ok()?;
        assert_eq!(gtid.to_string().parse(), Ok(gtid));
        let before = trail.head().clone();
        let expected = (!before.gtids.contains(gtid)).then(|| before.position());
        assert_eq!(trail.pass(gtid, Some(1), None), expected);
    }
    let head = trail.head().clone();
    assert!(head.gtids.contains_all(&head.to_skip(&other)));
    assert_eq!(trail.at(Position::count(one.count())).gtids, one);
    assert_eq!(trail.at(head.position()), head);
    Some(())
}

fn set(text: &str) -> Option<GtidSet> {
    if let Ok(domains) = text.parse::<DomainGtids>() {
        assert_eq!(domains.to_string().parse(), Ok(domains));
    }
    let set: GtidSet = text.parse().ok()?;
    assert_eq!(set.to_string().parse().as_ref(), Ok(&set));
    for (_, ranges) in set.sources() {
        let bounds = ranges.iter().flat_map(|range| [range.start, range.end]);
        assert!(!ranges.is_empty() && bounds.is_sorted_by(|one, next| one < next));
    }
    Some(set)
}
