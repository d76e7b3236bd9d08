//! Has the pipeline repair the keys that differ, a batch at a time, so that its State stays small.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::pipeline::RemotePipeline;
use crate::compare::{Comparison, Difference, TopicLayout};
use crate::format::Request;
use crate::model::{Fault, Key, TableName, table_flags};

/// Half of what the pipeline takes, and well within one Kafka record.
const BATCH_KEYS_MAX: usize = 2048;
const BATCH_BYTES_MAX: usize = 128 << 10;
const KEYS_PER_LOOK_UP: usize = 256;

pub(super) struct Repairs<'a> {
    pipeline: &'a RemotePipeline<'a>,
    /// By topic and table.
    waiting: BTreeMap<(String, TableName), Vec<Key>>,
    /// The topics whose extra rows a partition may have left, as one can come and go unseen.
    partitioned: BTreeSet<String>,
    waiting_keys: usize,
    waiting_bytes: usize,
    /// By topic: how many keys the pipeline was given, and why it was not given others.
    pub sent: BTreeMap<String, u64>,
    pub objections: BTreeMap<String, String>,
}

impl<'a> Repairs<'a> {
    pub fn new(
        pipeline: &'a RemotePipeline<'a>,
        comparison: &mut Comparison<'_>,
        layouts: &[TopicLayout],
    ) -> Result<Self, Fault> {
        let (waiting, sent, objections, mut partitioned) = <(_, _, _, BTreeSet<_>)>::default();
        let healing = &comparison.config.healing;
        for layout in layouts.iter().filter(|_| healing.is_enabled) {
            for table in layout.names.iter().filter(|table| !healing.deletes_dropped(table)) {
                if comparison.source.is_partitioned(table)? {
                    partitioned.insert(layout.topic.clone());
                }
            }
        }
        Ok(Self {
            pipeline,
            waiting,
            partitioned,
            waiting_keys: 0,
            waiting_bytes: 0,
            sent,
            objections,
        })
    }

    pub fn add(
        &mut self,
        comparison: &mut Comparison<'_>,
        difference: &Difference<'_>,
        is_sole_writer: bool,
    ) -> Result<(), Fault> {
        let topic = difference.layout.topic.clone();
        let may_be_foreign = difference.layout.may_have_foreign_keys(comparison.config);
        if difference.row.is_none() && may_be_foreign && !is_sole_writer {
            let objection = "its extra keys may be another connector's, so they are deleted only under --sole-writer";
            self.objections.insert(topic, objection.to_owned());
            return Ok(());
        }
        if difference.row.is_none() && self.partitioned.contains(&topic) {
            let objection = format!(
                "its extra rows may be those of a dropped partition, so they are deleted only by `rowferry heal FILE {} --delete-kept`",
                table_flags(&difference.layout.names)
            );
            self.objections.insert(topic, objection);
            return Ok(());
        }
        match comparison.key_of(difference) {
            Ok((table, key)) => {
                self.waiting_keys += 1;
                self.waiting_bytes += key.0.iter().map(String::len).sum::<usize>();
                self.waiting.entry((topic, table)).or_default().push(key);
            }
            Err(objection) => _ = self.objections.insert(topic, objection.to_owned()),
        }
        if self.waiting_keys >= BATCH_KEYS_MAX || self.waiting_bytes >= BATCH_BYTES_MAX {
            self.flush(comparison)?;
        }
        Ok(())
    }

    /// Returns once the pipeline has committed the repairs.
    pub fn flush(&mut self, comparison: &Comparison<'_>) -> Result<(), Fault> {
        let mut ids = Vec::new();
        (self.waiting_keys, self.waiting_bytes) = (0, 0);
        for ((topic, table), wanted) in mem::take(&mut self.waiting) {
            let mut keys = Vec::new();
            for some in wanted.chunks(KEYS_PER_LOOK_UP) {
                keep_valid(comparison, &table, some, &mut keys)?;
            }
            if keys.len() < wanted.len() {
                let objection = "an extra key is no value of its column, so it was not deleted";
                self.objections.insert(topic.clone(), objection.to_owned());
            }
            if !keys.is_empty() {
                *self.sent.entry(topic).or_default() += keys.len() as u64;
                ids.push(self.pipeline.send(Request::Repair { table, keys })?);
            }
        }
        if ids.is_empty() { Ok(()) } else { self.pipeline.await_repairs(&ids) }
    }
}

/// Finds the keys that the server takes, by halving. One that it refuses would fail the pipeline's
/// whole batch.
fn keep_valid(
    comparison: &Comparison<'_>,
    table: &TableName,
    keys: &[Key],
    valid: &mut Vec<Key>,
) -> Result<(), Fault> {
    if comparison.accepts_keys(table, keys)? {
        valid.extend_from_slice(keys);
    } else if keys.len() > 1 {
        for half in keys.chunks(keys.len().div_ceil(2)) {
            keep_valid(comparison, table, half, valid)?;
        }
    }
    Ok(())
}
