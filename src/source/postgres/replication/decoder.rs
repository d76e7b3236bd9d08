//! Turns pgoutput messages into the engine's events.

use std::collections::HashMap;
use std::sync::Arc;

use super::pgoutput::{Message, Relation};
use super::relations::Resolved;
use crate::config::ConnectorConfig;
use crate::format::parse_signal_row;
use crate::model::{
    Change, ChangedRows, Halt, HaltCode, Position, StreamEvent, Transaction, TransactionId, Value,
};

pub(crate) struct Decoder {
    config: Arc<ConnectorConfig>,
    ids: Ids,
    relations: HashMap<u32, Entry>,
    /// Announcements that a replay has replaced with older ones.
    displaced: Vec<Relation>,
    /// The last to be announced since a change. A partition is announced after the ancestor that its
    /// change is then sent under.
    announced: Option<u32>,
}

/// How a transaction gets the id that snapshots know it by.
pub(crate) enum Ids {
    /// The log has the low half of the id. This is a recent whole one to complete it from.
    Near(TransactionId),
    /// A standby shows commits in log order, and its snapshots do not list what is running.
    CommitPosition,
}

struct Entry {
    relation: Relation,
    is_captured: bool,
    is_signal_table: bool,
    has_had_change: bool,
    resolved: Option<Resolved>,
}

impl Decoder {
    pub fn new(config: Arc<ConnectorConfig>, ids: Ids) -> Self {
        Self { config, ids, relations: HashMap::new(), displaced: Vec::new(), announced: None }
    }

    /// A relation that must be resolved before `message` can be decoded. Many are announced
    /// that never have a change, such as each partition of a table.
    pub fn unresolved(&self, message: &Message) -> Option<Relation> {
        let unresolved = |relation| {
            let entry = self.relations.get(relation)?;
            (entry.is_captured && entry.resolved.is_none()).then(|| entry.relation.clone())
        };
        match message {
            Message::Change { relation, .. } => unresolved(relation),
            Message::Truncate { relations } if self.config.records.writes_truncates() => {
                relations.iter().find_map(unresolved)
            }
            _ => None,
        }
    }

    /// Whether this is a captured partition's change, sent under an ancestor that is not captured.
    #[inline]
    pub fn is_diverted(&self, message: &Message) -> bool {
        let is_captured = |id| self.relations.get(id).is_some_and(|entry| entry.is_captured);
        matches!((message, &self.announced), (Message::Change { relation, .. }, Some(partition))
            if is_captured(partition) && !is_captured(relation))
    }

    pub fn resolved(&mut self, relation: u32, resolved: Resolved) {
        if let Some(entry) = self.relations.get_mut(&relation) {
            entry.resolved = Some(resolved);
        }
    }

    pub fn decode(
        &mut self,
        position: Position,
        message: Message,
        events: &mut Vec<StreamEvent>,
    ) -> Result<(), Halt> {
        match message {
            Message::Begin { commit, committed_at_micros, xid } => {
                let id = self.ids.complete(xid, commit);
                let transaction = Transaction { id, xid, commit, committed_at_micros };
                events.push(StreamEvent::Begin(transaction));
            }
            Message::Commit { end } => events.push(StreamEvent::Commit { end }),
            Message::Relation(relation) => {
                self.announced = Some(relation.id);
                self.announce(relation)
            }
            Message::Change { relation, columns, rows } => {
                if let Some(partition) = self.announced.take().filter(|&id| id != relation)
                    && self.config.records.columns.protects_any()
                {
                    let name = |id| Ok::<_, Halt>(self.entry(id, position)?.relation.name.clone());
                    events.push(StreamEvent::Moved(Box::new((name(partition)?, name(relation)?))));
                }
                let entry = self
                    .relations
                    .get_mut(&relation)
                    .ok_or_else(|| unannounced(relation, position))?;
                let name = &entry.relation.name;
                if !std::mem::replace(&mut entry.has_had_change, true) {
                    events.push(StreamEvent::Named { table: relation, name: name.clone() });
                }
                if columns != entry.relation.columns.len() {
                    let what = format!("a row of {name} has the wrong number of columns");
                    return Err(broken(what, position));
                }
                if let (true, ChangedRows::Insert { new }) = (entry.is_signal_table, &rows) {
                    events.extend(parse_signal_row(new).map(StreamEvent::Signal));
                }
                if let Some(resolved) = &entry.resolved {
                    events.push(StreamEvent::Change(change(resolved, position, rows)?));
                }
            }
            Message::Truncate { relations } => {
                self.announced = None;
                for relation in relations {
                    let entry = self.entry(relation, position)?;
                    let resolved =
                        entry.resolved.as_ref().filter(|_| self.config.records.writes_truncates());
                    events.extend(entry.is_captured.then(|| StreamEvent::Truncate {
                        table: entry.relation.name.clone(),
                        position,
                        shape: resolved.map(|resolved| resolved.table.clone()),
                        file_place: None,
                    }));
                }
            }
            Message::Logged(message)
                if self.config.control_events.wants_message(&message.prefix) =>
            {
                events.push(StreamEvent::Message(message));
            }
            Message::Logged(_) | Message::Type { .. } | Message::Streaming(_) | Message::Other => {}
        }
        Ok(())
    }

    /// The server takes us to have the last announcement that it sent, whichever was applied last.
    pub fn end_replay(&mut self) {
        self.announced = None;
        for relation in std::mem::take(&mut self.displaced) {
            let current = self.relations.get(&relation.id);
            if current.is_none_or(|current| current.relation.arrival < relation.arrival) {
                self.announce(relation);
            }
        }
    }

    fn announce(&mut self, relation: Relation) {
        let (id, arrival) = (relation.id, relation.arrival);
        let entry = Entry {
            is_captured: self.config.tables.matches(&relation.name),
            is_signal_table: self.config.signals.table.as_ref() == Some(&relation.name),
            relation,
            has_had_change: false,
            resolved: None,
        };
        let replaced = self.relations.insert(id, entry).map(|entry| entry.relation);
        self.displaced.extend(replaced.filter(|replaced| replaced.arrival > arrival));
    }

    fn entry(&self, relation: u32, position: Position) -> Result<&Entry, Halt> {
        self.relations.get(&relation).ok_or_else(|| unannounced(relation, position))
    }
}

fn change(resolved: &Resolved, position: Position, mut rows: ChangedRows) -> Result<Change, Halt> {
    let table = &resolved.table;
    if let ChangedRows::Update { old: Some(old), .. } | ChangedRows::Delete { old } = &mut rows {
        old.whole &= resolved.logs_whole_rows;
        let lacks = |&column: &usize| !matches!(old.row.value(column), Value::Text(_));
        if !old.whole && (table.key.is_empty() || table.key.iter().any(lacks)) {
            let name = &table.name;
            return Err(Halt::new(
                HaltCode::Publication,
                format!("the change to {name} at {position} does not say which row it is of"),
                "give the table and each of its partitions a replica identity that covers its key, then start afresh with `rowferry reset FILE`",
            ));
        }
    }
    Ok(Change { table: table.clone(), position, rows, file_place: None })
}

fn unannounced(relation: u32, position: Position) -> Halt {
    broken(format!("a change came for relation {relation}, which was never announced"), position)
}

fn broken(what: String, position: Position) -> Halt {
    let remedy = "connect to the database directly rather than through a proxy, then start again";
    Halt::new(HaltCode::Protocol, format!("{what}, at position {position}"), remedy)
}

impl Ids {
    fn complete(&mut self, xid: u32, commit: Position) -> TransactionId {
        match self {
            Self::CommitPosition => commit.offset,
            Self::Near(recent) => {
                // The server keeps every id in use within half the circle of every other.
                let distance = xid.wrapping_sub(*recent as u32).cast_signed();
                *recent = recent.saturating_add_signed(distance.into());
                *recent
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_replay_the_announcement_that_arrived_last_holds() {
        let mut decoder =
            Decoder::new(super::super::streamed::tests::config(true), Ids::CommitPosition);
        for (replayed, expected) in [(&[5][..], 5), (&[3, 4], 5), (&[2, 7], 7)] {
            for &arrival in replayed {
                let name = crate::model::TableName::new("public", "t");
                decoder.announce(Relation {
                    id: 1,
                    name,
                    identity: b'd',
                    columns: Vec::new(),
                    arrival,
                });
                assert_eq!(decoder.relations[&1].relation.arrival, arrival);
            }
            decoder.end_replay();
            assert_eq!(decoder.relations[&1].relation.arrival, expected);
        }
    }

    #[test]
    fn ids_are_completed_across_a_wraparound() {
        let epoch = 5_u64 << 32;
        let mut ids = Ids::Near(epoch + 10);
        assert_eq!(ids.complete(u32::MAX, Position::default()), epoch - 1);
        assert_eq!(ids.complete(3, Position::default()), epoch + 3);
    }
}
