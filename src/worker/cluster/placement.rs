//! Which worker runs which connector.

use std::collections::BTreeMap;

use super::records::{Connector, Member};

/// The fewest moves that leave every connector on a member. With `evens_out`, they also leave no
/// member with two more than another.
pub(super) fn moves<'a>(
    connectors: &'a BTreeMap<String, Connector>,
    members: &'a [Member],
    evens_out: bool,
) -> BTreeMap<&'a str, &'a Member> {
    let mut loads: Vec<(&Member, Vec<&str>)> = members.iter().map(|it| (it, Vec::new())).collect();
    let mut unassigned = Vec::new();
    for (name, connector) in connectors {
        match loads.iter_mut().find(|(member, _)| connector.worker.as_ref() == Some(member)) {
            Some((_, load)) => load.push(name),
            None => unassigned.push(name.as_str()),
        }
    }
    let mut moves = BTreeMap::new();
    loop {
        loads.sort_by_key(|(member, load)| (load.len(), *member));
        let name = match (unassigned.pop(), loads.as_mut_slice()) {
            (Some(name), _) => Some(name),
            (None, [(_, least), .., (_, most)]) if evens_out && most.len() > least.len() + 1 => {
                most.pop()
            }
            (None, _) => None,
        };
        let Some((name, (member, load))) = name.zip(loads.first_mut()) else { return moves };
        load.push(name);
        moves.insert(name, *member);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::cluster::records::Target;

    fn member(number: usize) -> Member {
        Member { instance: number.to_string(), address: String::new(), group: String::new() }
    }

    /// Makes the moves, and gives the worker that each moved connector had.
    fn settle(
        connectors: &mut BTreeMap<String, Connector>,
        members: &[Member],
        evens_out: bool,
    ) -> Vec<Option<Member>> {
        let before = connectors.clone();
        let moves = moves(&before, members, evens_out).into_iter();
        moves
            .map(|(name, to)| connectors.get_mut(name).unwrap().worker.replace(to.clone()))
            .collect()
    }

    #[test]
    fn a_newcomer_takes_only_its_share_and_only_a_leavers_connectors_move() {
        for count in 0..20 {
            let connector = Connector::new(BTreeMap::new(), Target::Running);
            let mut connectors = (0..count).map(|n| (format!("c{n}"), connector.clone())).collect();
            let mut members = Vec::new();
            assert!(settle(&mut connectors, &members, true).is_empty());
            for number in 1..=5 {
                members.push(member(number));
                assert_eq!(settle(&mut connectors, &members, true).len(), count / number);
            }
            while members.len() > 1 {
                let leaver = Some(members.remove(0));
                let load = connectors.values().filter(|it| it.worker == leaver).count();
                assert_eq!(settle(&mut connectors, &members, false), vec![leaver; load]);
                assert!(settle(&mut connectors, &members, true).is_empty());
            }
        }
    }
}
