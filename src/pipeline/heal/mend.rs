//! Hands the engine the keys to read again and the ghosts to delete, a step at a time.

use std::mem;

use super::link::Link;
use super::policy::Mending;
use crate::compare::{Comparison, Difference, Digests, Problem, TopicLayout};
use crate::engine::heal_protocol::Step;
use crate::model::{Fault, Ghost, Key};

/// Keys wait in the State, which is one record. Ghosts only pass through.
const KEYS_PER_STEP: usize = 2048;
const GHOSTS_PER_STEP: usize = 8192;
const BYTES_PER_STEP: usize = 256 << 10;

/// What has yet to be handed over for one topic.
struct Unsent<'a> {
    layout: &'a TopicLayout,
    mending: &'a Mending,
    tables: Vec<UnsentRows>,
    keys: usize,
    ghosts: usize,
    bytes: usize,
}

#[derive(Default)]
struct UnsentRows {
    keys: Vec<Key>,
    ghosts: Vec<Ghost>,
    is_read_whole: bool,
}

/// `mendings` has one for each layout.
pub(super) fn mend(
    comparison: &mut Comparison<'_>,
    digests: &Digests,
    (layouts, mendings): (&[TopicLayout], &[Mending]),
    link: &Link,
) -> Result<(), Fault> {
    let mut topics = Vec::from_iter(layouts.iter().zip(mendings).map(Unsent::new));
    comparison.differences(digests, layouts, |comparison, difference| {
        let topic = &mut topics[difference.topic];
        if is_wanted(topic.mending, &difference) {
            topic.add(comparison, digests, difference);
        }
        if topic.is_full() { topic.send(link) } else { Ok(()) }
    })?;
    for topic in &mut topics {
        topic.send(link)?;
        let tables = topic.layout.tables.iter().zip(&topic.tables);
        let mut whole = tables.filter(|(_, rows)| rows.is_read_whole);
        whole.try_for_each(|(own, _)| link.ask(Step::ReadAll(own.table.name.clone())))?;
    }
    Ok(())
}

impl<'a> Unsent<'a> {
    fn new((layout, mending): (&'a TopicLayout, &'a Mending)) -> Self {
        let tables = layout.tables.iter().map(|_| UnsentRows::default()).collect();
        Self { layout, mending, tables, keys: 0, ghosts: 0, bytes: 0 }
    }

    fn add(
        &mut self,
        comparison: &mut Comparison<'_>,
        digests: &Digests,
        mut difference: Difference<'_>,
    ) {
        if let Some((table, key)) = difference.row.take() {
            let mut tables = self.layout.tables.iter();
            let index = tables.position(|own| own.table.name == table.name).unwrap_or(0);
            // A row whose records' key is not the table's own cannot be read by itself.
            if self.mending.reads_whole || key.0.is_empty() {
                self.tables[index].is_read_whole = true;
            } else {
                self.add_key(index, key);
            }
        }
        for (index, ghost) in comparison.ghosts(digests, &difference) {
            (self.ghosts, self.bytes) = (self.ghosts + 1, self.bytes + ghost.key.0.len());
            // After a change of converters this may be a live row's key in its former bytes, whose
            // delete a consumer would take for the row's. A table that is read whole is read last.
            let is_in_doubt = self.layout.fields.is_strict && !self.tables[index].is_read_whole;
            if let Some(key) = ghost.columns.clone().filter(|_| is_in_doubt) {
                self.add_key(index, key);
            }
            self.tables[index].ghosts.push(ghost);
        }
    }

    fn add_key(&mut self, table: usize, key: Key) {
        self.keys += 1;
        self.bytes += key.0.iter().map(String::len).sum::<usize>();
        self.tables[table].keys.push(key);
    }

    fn is_full(&self) -> bool {
        self.keys >= KEYS_PER_STEP || self.ghosts >= GHOSTS_PER_STEP || self.bytes >= BYTES_PER_STEP
    }

    fn send(&mut self, link: &Link) -> Result<(), Fault> {
        (self.keys, self.ghosts, self.bytes) = (0, 0, 0);
        for (own, UnsentRows { keys, ghosts, .. }) in
            self.layout.tables.iter().zip(&mut self.tables)
        {
            if !ghosts.is_empty() {
                link.ask(Step::Delete { table: own.table.clone(), ghosts: mem::take(ghosts) })?;
            }
            if !keys.is_empty() {
                link.ask(Step::Reread { table: own.table.name.clone(), keys: mem::take(keys) })?;
            }
        }
        Ok(())
    }
}

fn is_wanted(mending: &Mending, difference: &Difference<'_>) -> bool {
    match difference.problem {
        _ if mending.rows == 0 => false,
        Problem::Missing => mending.sends_missing,
        Problem::Stale => mending.sends_stale,
        Problem::Split if difference.row.is_some() => true,
        Problem::Extra | Problem::Split => mending.deletes,
        Problem::Kept => false,
    }
}
