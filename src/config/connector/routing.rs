//! Which topic a table's records go to, and whether it mirrors the table, as far as the settings
//! alone can tell.

use super::ConnectorConfig;
use super::choices::{Operation, UnchangedValues};
use super::raw_bytes::RawBytes;
use crate::config::transforms::{Action, Edit, Predicate, Script, Transfer, Transform, Unwrap};
use crate::model::TableName;

/// Where the chain of transforms sends a table's inserts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Topic(String),
    /// An `EventRouter` makes events of the rows.
    Outbox,
    /// A column or a script picks the topic.
    ByColumn,
    Nowhere,
}

impl ConnectorConfig {
    /// Whether an `EventRouter` applies to this table's records.
    pub(crate) fn is_outbox(&self, table: &TableName) -> bool {
        self.destination(table) == Destination::Outbox
    }

    /// Where the table's rows go; if that is not one topic, where they would without transforms.
    pub(crate) fn topic_of(&self, table: &TableName) -> String {
        match self.destination(table) {
            Destination::Topic(topic) => topic,
            _ => self.table_topic(table),
        }
    }

    /// Whether the latest record of each key is all that the table's topic needs to keep. A topic
    /// that a router names without regard to the table may later be given one that has no key.
    pub(crate) fn may_compact(&self, table: &TableName) -> bool {
        let Destination::Topic(topic) = self.destination(table) else { return false };
        let merges_alike =
            self.records.transforms.iter().any(|it| matches!(it.action, Action::MergeTables(_)));
        !self.records.writes_truncates()
            && self.obstacle(table).is_none()
            && (merges_alike || topic == self.table_topic(table) || topic.contains(&table.table))
    }

    pub(crate) fn destination(&self, table: &TableName) -> Destination {
        self.course(table).destination
    }

    /// Why the last record of each key in the table's topic need not be its row, if the transforms
    /// are the reason and a made-up row would not show it. Such a topic is never compared or healed.
    pub(crate) fn obstacle(&self, table: &TableName) -> Option<&'static str> {
        if self.records.raw_bytes[0] != RawBytes::Never {
            return Some("its keys may be raw bytes, which say nothing of their encoding");
        }
        let course = self.course(table);
        let Destination::Topic(topic) = &course.destination else { return course.obstacle };
        let routes_by_column = |it: &Transform| {
            matches!(it.action, Action::Unwrap(Unwrap { topic_column: Some(_), .. }))
        };
        if course.obstacle.is_some() {
            course.obstacle
        } else if self.may_be_scripted_topic(topic) {
            Some("a script may send other tables' records to its topic")
        } else if self.records.transforms.iter().any(routes_by_column) {
            Some("route.by.field may send other tables' rows to its topic")
        } else {
            None
        }
    }

    /// Whether a backfill may go by page. That needs chunks of many pages, and suits only a stream
    /// that has a whole record for each update.
    pub(crate) fn may_read_by_page(&self) -> bool {
        let filters =
            |it: &Transform| matches!(it.action, Action::Filter | Action::FilterByScript(_));
        self.unchanged_values == UnchangedValues::Reread
            && !self.records.skipped.contains(&Operation::Update)
            && !self.records.skips_unchanged
            && !self.records.transforms.iter().any(filters)
            && self.backfill.chunk_rows >= 1024
            && self.backfill.chunk_bytes >= 256 << 10
            && self.backfill.rows_per_second_max.is_none_or(|rate| rate >= 10_000)
    }

    /// Whether a script may leave an update out for what its row holds.
    pub(crate) fn filters_updates_by_values(&self) -> bool {
        !self.records.skipped.contains(&Operation::Update)
            && self.records.transforms.iter().any(|it| {
                matches!(&it.action, Action::FilterByScript(script) if script.formula.may_read_row())
            })
    }

    fn may_be_scripted_topic(&self, topic: &str) -> bool {
        let mut is_renamed_later = false;
        self.records.transforms.iter().rev().any(|transform| {
            is_renamed_later |=
                matches!(transform.action, Action::Route(_) | Action::MergeTables(_));
            matches!(&transform.action, Action::RouteByScript(script)
                if is_renamed_later || script.formula.may_name(topic))
        })
    }

    /// A pattern that is too costly counts as no match here; encoding halts on it.
    fn course(&self, table: &TableName) -> Course {
        let mut record = Outline { topic: self.table_topic(table), ..Outline::default() };
        let mut obstacle = None;
        for Transform { action, predicate, negate, .. } in &self.records.transforms {
            let holds = predicate.as_ref().map(|predicate| match predicate {
                Predicate::Topic(pattern) => pattern.matches(&record.topic).unwrap_or(false),
                Predicate::Header(name) => record.headers.contains(&name),
                Predicate::Tombstone => false,
            });
            let applies = holds != Some(*negate);
            // The other predicates may hold for a delete, or for a change of key.
            if applies || !matches!(predicate, Some(Predicate::Topic(_))) {
                record.possible_headers.extend(written_headers(action));
                obstacle = obstacle.or(record.obstacle(action));
            }
            if applies && let Some(destination) = record.pass(action) {
                return Course { destination, obstacle };
            }
        }
        let destination = if record.is_scripted {
            Destination::ByColumn
        } else {
            Destination::Topic(record.topic)
        };
        Course { destination, obstacle }
    }

    /// The table's topic before any transform.
    pub(crate) fn table_topic(&self, table: &TableName) -> String {
        self.topic_naming.topic(&self.topic_prefix, table, &self.records.topic_delimiter)
    }
}

fn written_headers(action: &Action) -> Vec<&String> {
    match action {
        Action::Unwrap(unwrap) => unwrap.headers.iter().map(|added| &added.name).collect(),
        Action::InsertHeader(header) => vec![&header.name],
        Action::KeyToHeaders(transfer) | Action::ValueToHeaders(transfer) => {
            transfer.pairs.iter().map(|(_, header)| header).collect()
        }
        Action::ListChanges(headers) => headers.names().collect(),
        _ => Vec::new(),
    }
}

struct Course {
    destination: Destination,
    obstacle: Option<&'static str>,
}

/// What is known of an insert's record at a place in the chain.
#[derive(Default)]
struct Outline<'a> {
    topic: String,
    is_unwrapped: bool,
    /// Whether a script may have picked another topic.
    is_scripted: bool,
    headers: Vec<&'a String>,
    /// The headers that any of the table's records may have been given.
    possible_headers: Vec<&'a String>,
    /// The headers that list what an update changed.
    change_headers: Vec<&'a String>,
    /// Whether such a list has become a field of the envelope.
    has_change_field: bool,
}

impl<'a> Outline<'a> {
    fn runs(&self, script: &Script) -> bool {
        script.topics.as_ref().is_none_or(|pattern| pattern.matches(&self.topic).unwrap_or(false))
    }

    fn change_fields(&self, transfer: &'a Transfer) -> impl Iterator<Item = &'a String> {
        let pairs = transfer.pairs.iter();
        pairs.filter(|(_, header)| self.change_headers.contains(&header)).map(|(field, _)| field)
    }

    fn obstacle(&self, action: &'a Action) -> Option<&'static str> {
        const CHANGES: &str = "its rows list what each update changed";
        Some(match action {
            Action::FilterByScript(script)
                if self.runs(script)
                    && !script.formula.depends_only_on_table(!self.is_unwrapped) =>
            {
                "a script filters its records by their content"
            }
            Action::RouteByScript(script) if self.runs(script) => {
                "a script picks each record's topic"
            }
            Action::Partition(_) if !self.is_unwrapped => {
                "PartitionRouting can put one key in several partitions"
            }
            Action::Unwrap(Unwrap { topic_column: Some(_), .. }) if !self.is_unwrapped => {
                "route.by.field picks each record's topic"
            }
            Action::Unwrap(Unwrap { dropping: Some(dropping), .. })
                if self.possible_headers.contains(&&dropping.header) =>
            {
                "drop.fields.header.name leaves fields out of its rows"
            }
            Action::Unwrap(_) | Action::EditValue(Edit::Extract(_)) if self.has_change_field => {
                CHANGES
            }
            Action::HeadersToValue(transfer)
                if self
                    .change_fields(transfer)
                    .any(|it| self.is_unwrapped || it.starts_with("after.")) =>
            {
                CHANGES
            }
            Action::EditValue(Edit::Hoist(_)) => "HoistField puts its rows inside another struct",
            Action::EditValue(Edit::Flatten(_)) if !self.is_unwrapped => {
                "Flatten mixes its rows with their envelopes"
            }
            _ => return None,
        })
    }

    /// Gives the destination, if the action settles that it is not one topic.
    fn pass(&mut self, action: &'a Action) -> Option<Destination> {
        let mut renamed = None;
        match action {
            Action::Filter => return Some(Destination::Nowhere),
            Action::Outbox(_) if !self.is_unwrapped => return Some(Destination::Outbox),
            // A later `EventRouter` still makes it an outbox.
            Action::RouteByScript(script) => self.is_scripted |= self.runs(script),
            Action::Unwrap(unwrap) if !self.is_unwrapped => {
                if unwrap.topic_column.is_some() {
                    return Some(Destination::ByColumn);
                }
                self.is_unwrapped = true;
                self.headers.extend(written_headers(action));
            }
            Action::EditValue(Edit::Extract(_)) => self.is_unwrapped = true,
            Action::Route(rewrite) => renamed = rewrite.apply(&self.topic).ok().flatten(),
            Action::MergeTables(merge) => renamed = merge.topic.apply(&self.topic).ok().flatten(),
            Action::DropHeaders(names) => self.headers.retain(|name| !names.contains(name)),
            Action::InsertHeader(_) | Action::KeyToHeaders(_) | Action::ValueToHeaders(_) => {
                self.headers.extend(written_headers(action));
            }
            Action::HeadersToValue(transfer) => {
                let takes_changes = self.change_fields(transfer).next().is_some();
                self.has_change_field |= takes_changes;
                let is_taken = |name| transfer.pairs.iter().any(|(_, header)| header == name);
                self.headers.retain(|&name| !(transfer.removes_source && is_taken(name)));
            }
            Action::ListChanges(headers) if !self.is_unwrapped => {
                self.headers.extend(headers.names());
                self.change_headers.extend(headers.names());
            }
            _ => {}
        }
        if let Some(topic) = renamed {
            self.topic = topic;
        }
        None
    }
}
