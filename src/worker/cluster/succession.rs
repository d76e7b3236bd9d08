//! Lets a worker that was killed and started again have its connectors back at once.
//!
//! The group counts the dead process as a member until its session ends. But the new one listens
//! where it did, on the same machine, and so knows that it is gone. It says so in the config topic,
//! in the edit that moves the connectors, and every worker then leaves that member out.
//!
//! Should the member live after all, as with cloned machines, it has lost its connectors as a
//! zombie would, and takes its name off the list.
//!
//! Kafka's static membership would also end the wait. But a static member cannot leave its group,
//! so after SIGTERM the connectors would stay put until its session had ended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::records::{Connector, Member, Record};
use crate::kafka::{Edits, Values};
use crate::model::Stored;

const NAME: &str = "workers";

/// In the config topic: the members of the group that a later process has replaced.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Replaced {
    instances: BTreeSet<String>,
}

impl Stored for Replaced {
    const NAME: &'static str = "replaced workers";
}

impl Record for Replaced {
    const KEY_PREFIX: &'static str = "replaced:";
}

impl Replaced {
    pub fn of(values: &Values) -> Self {
        Self::find(values, NAME).and_then(Result::ok).unwrap_or_default()
    }

    pub fn contains(&self, member: &Member) -> bool {
        self.instances.contains(&member.instance)
    }
}

/// A new [`Member::instance`]. `place` is something that only one process can have at a time.
pub(crate) fn new_instance(place: Option<String>) -> String {
    let id = uuid::Uuid::new_v4().simple().to_string();
    let Some(place) = place else { return id };
    let digest: String =
        Sha256::digest(place).iter().take(8).map(|it| format!("{it:02x}")).collect();
    format!("{id}.{digest}")
}

pub(super) fn is_predecessor(member: &Member, me: &Member) -> bool {
    let [theirs, mine] = [member, me].map(|it| it.instance.split_once('.').map(|(_, place)| place));
    member != me && theirs.is_some() && theirs == mine
}

/// The edits with which `me` replaces its predecessors among the group's `members`.
pub(super) fn succeed(values: &Values, members: &[Member], me: &Member) -> Edits {
    let earlier = Replaced::of(values);
    let replaced = members.iter().filter(|it| is_predecessor(it, me) || earlier.contains(it));
    let replaced = Replaced { instances: replaced.map(|it| it.instance.clone()).collect() };
    let mut edits = vec![replaced.edit(NAME)];
    for (name, connector) in Connector::all(values) {
        if connector.worker.as_ref().is_some_and(|worker| is_predecessor(worker, me)) {
            edits.push(Connector { worker: Some(me.clone()), ..connector }.edit(&name));
        }
    }
    edits
}

/// The edits with which `me` shows that it lives.
pub(super) fn object(values: &Values, me: &Member) -> Edits {
    let mut replaced = Replaced::of(values);
    Vec::from_iter(replaced.instances.remove(&me.instance).then(|| replaced.edit(NAME)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_and_its_key_are_frozen() {
        crate::model::assert_frozen::<Replaced>();
        assert_eq!(Replaced::key(NAME), "replaced:workers");
    }
}
