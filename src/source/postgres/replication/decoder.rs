//! Turns pgoutput messages into the engine's events.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::pgoutput::{Message, Relation};
use super::relations::Resolved;
use super::routes::{self, Root, Route};
use crate::config::ConnectorConfig;
use crate::format::parse_signal_row;
use crate::model::{
    Change, ChangedRows, Effect, Halt, HaltCode, Position, Reach, StreamEvent, Suspicion,
    Transaction, TransactionId, Unlogged, Value,
};
use crate::source::postgres::catalog::{Children, timescale};
use crate::source::postgres::conn::WATERMARK_PREFIX;

pub(crate) struct Decoder {
    config: Arc<ConnectorConfig>,
    ids: Ids,
    relations: HashMap<u32, Entry>,
    /// Announcements that a replay has replaced with older ones.
    displaced: Vec<Relation>,
    /// The last to be announced since a change. A partition is announced after the ancestor that its
    /// change is then sent under.
    announced: Option<u32>,
    transaction: Option<Transaction>,
    children: Arc<Children>,
    /// That of `children` when the routes were last expired.
    generation: u64,
    /// The relations whose routes hold for this transaction alone.
    provisional: Vec<u32>,
    /// How many compressions and decompressions of chunks are under way in this transaction.
    compressions: u32,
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
    is_routed: bool,
    root: Option<Root>,
    resolved: Option<Resolved>,
}

impl Decoder {
    pub fn new(config: Arc<ConnectorConfig>, ids: Ids, children: Arc<Children>) -> Self {
        Self {
            config,
            ids,
            relations: HashMap::new(),
            displaced: Vec::new(),
            announced: None,
            transaction: None,
            generation: children.generation(),
            children,
            provisional: Vec::new(),
            compressions: 0,
        }
    }

    /// A relation that must be routed, or else resolved, before `message` can be decoded. Many are
    /// announced that never have a change, such as each partition of a table.
    pub fn unresolved(&self, message: &Message) -> Option<Relation> {
        let unresolved = |relation, needs_columns: bool| {
            let entry = self.relations.get(relation)?;
            let lacks_columns = needs_columns && entry.is_captured && entry.resolved.is_none();
            (!entry.is_routed || lacks_columns).then(|| entry.relation.clone())
        };
        match message {
            Message::Change { relation, .. } => unresolved(relation, true),
            Message::Truncate { relations } => relations
                .iter()
                .find_map(|id| unresolved(id, self.config.records.writes_truncates())),
            _ => None,
        }
    }

    /// The one that has begun last.
    pub fn transaction(&self, position: Position) -> Result<Transaction, Halt> {
        self.transaction
            .ok_or_else(|| broken("a change came before any transaction".into(), position))
    }

    pub fn is_routed(&self, relation: u32) -> bool {
        self.relations.get(&relation).is_some_and(|entry| entry.is_routed)
    }

    pub fn root(&self, relation: u32) -> Option<&Root> {
        self.relations.get(&relation)?.root.as_ref()
    }

    pub fn routed(&mut self, relation: u32, Route { root, is_provisional }: Route) {
        let Some(entry) = self.relations.get_mut(&relation) else { return };
        if root.is_some() || entry.root.is_some() {
            (entry.resolved, entry.has_had_change) = (None, false);
        }
        entry.is_captured = root.is_some() || self.config.tables.matches(&entry.relation.name);
        (entry.root, entry.is_routed) = (root, true);
        self.provisional.extend(is_provisional.then_some(relation));
    }

    /// The server does not announce a child again when its root changes.
    fn expire_routes(&mut self) {
        let generation = self.children.generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.relations.values_mut().for_each(|entry| entry.is_routed = false);
        }
        while let Some(relation) = self.provisional.pop() {
            self.relations.entry(relation).and_modify(|entry| entry.is_routed = false);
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
                (self.transaction, self.compressions) = (Some(transaction), 0);
                self.expire_routes();
                events.push(StreamEvent::Begin(transaction));
            }
            Message::Commit { end } => events.push(StreamEvent::Commit { end }),
            Message::Relation(relation) => {
                self.announced = Some(relation.id);
                self.announce(relation)
            }
            Message::Change { relation, columns, mut rows } => {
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
                    let (table, sent_as) =
                        entry.root.as_ref().map_or((relation, name), |it| (it.id, &it.name));
                    events.push(StreamEvent::Named { table, name: sent_as.clone() });
                    if table != relation && self.config.records.columns.protects_any() {
                        events.push(StreamEvent::Moved(Box::new((name.clone(), sent_as.clone()))));
                    }
                }
                if columns != entry.relation.columns.len() {
                    let what = format!("a row of {name} has the wrong number of columns");
                    return Err(broken(what, position));
                }
                if let (true, ChangedRows::Insert { new }) = (entry.is_signal_table, &rows) {
                    events.extend(parse_signal_row(new).map(StreamEvent::Signal));
                }
                if let Some(root) = &entry.root {
                    let is_write = !matches!(rows, ChangedRows::Insert { .. });
                    root.streamed_writes.fetch_add(is_write.into(), Ordering::Relaxed);
                    if root.is_hypertable && self.compressions > 0 {
                        return Ok(());
                    }
                }
                if let Some(resolved) = &entry.resolved {
                    resolved.places.iter().for_each(|places| routes::project(&mut rows, places));
                    events.push(StreamEvent::Change(change(resolved, position, rows)?));
                }
            }
            Message::Truncate { relations } => {
                self.announced = None;
                self.truncate(&relations, position, events)?;
            }
            Message::Logged(message) => {
                match timescale::starts_compression(&message.prefix) {
                    Some(true) => self.compressions += 1,
                    Some(false) => self.compressions = self.compressions.saturating_sub(1),
                    None => {}
                }
                let is_wanted = message.prefix != WATERMARK_PREFIX
                    && self.config.control_events.wants_message(&message.prefix);
                events.extend(is_wanted.then_some(StreamEvent::Message(message)));
            }
            Message::Type { .. } | Message::Streaming(_) | Message::Other => {}
        }
        Ok(())
    }

    fn truncate(
        &self,
        relations: &[u32],
        position: Position,
        events: &mut Vec<StreamEvent>,
    ) -> Result<(), Halt> {
        for &relation in relations {
            let entry = self.entry(relation, position)?;
            if let Some(root) = &entry.root {
                if !relations.contains(&root.id) && self.compressions == 0 {
                    events.push(StreamEvent::Unlogged(Box::new(Unlogged {
                        reach: Reach::Table(root.name.clone()),
                        effect: Effect::Doubtful(Suspicion::Dropped),
                        cause: format!("its child {} was truncated", entry.relation.name),
                    })));
                }
            } else if entry.is_captured {
                // After TRUNCATE ONLY, a record would say that the children's rows are gone too.
                let is_child = |id: &u32| self.root(*id).is_some_and(|root| root.id == relation);
                let has_record = self.config.records.writes_truncates()
                    && (!self.children.can_be_truncated_alone(relation)
                        || relations.iter().any(is_child));
                events.push(StreamEvent::Truncate {
                    table: entry.relation.name.clone(),
                    position,
                    shape: entry
                        .resolved
                        .as_ref()
                        .filter(|_| has_record)
                        .map(|it| it.table.clone()),
                    file_place: None,
                });
            }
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
            is_routed: false,
            root: None,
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
        let mut decoder = Decoder::new(
            super::super::streamed::tests::config(true),
            Ids::CommitPosition,
            Arc::default(),
        );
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
