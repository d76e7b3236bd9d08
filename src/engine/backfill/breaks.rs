//! What two looks at the catalog say of changes to a table's rows that the log does not carry.

use crate::model::{Lineage, Partition, Suspicion};

pub(super) struct Break {
    pub cause: &'static str,
    pub suspicion: Suspicion,
    /// Whether the table has rows from writers that the stream has not told of.
    pub adds_rows: bool,
}

pub(super) fn breaks(old: &Lineage, new: &Lineage, was_missing: bool) -> Vec<Break> {
    use Suspicion::*;
    let replacement = |cause| Break { cause, suspicion: Anything, adds_rows: true };
    if old.table != new.table {
        return vec![replacement("another table took its name")];
    }
    let partitions = old.partitions.iter().map(|then| (then, find(new, then)));
    let detached = partitions
        .clone()
        .any(|(then, now)| now.is_none_or(|now| now.attachment != then.attachment));
    let has_moved = |then: &Partition, now: &Partition| then.membership != now.membership;
    let republished =
        partitions.clone().any(|(then, now)| now.is_some_and(|now| has_moved(then, now)));
    let is_refiled =
        |then: &Partition, now: &Partition| now.file != then.file && !has_moved(then, now);
    let refiled =
        partitions.filter(|(then, now)| now.is_some_and(|now| is_refiled(then, now))).count();
    let missed = new.partitions.iter().any(|now| {
        let then = find(old, now).map_or(0, |then| then.unpublished_writes);
        now.unpublished_writes > 0 && now.unpublished_writes != then
    });
    let is_all_refiled = refiled == old.partitions.len();
    let (has_new_file, has_new_columns) = (old.file != new.file, old.columns != new.columns);
    // A column that is given another enum has other labels too, but is rewritten for it.
    let is_retyped = has_new_columns && (refiled > 0 || has_new_file);
    let relabelled = !is_retyped && old.labels.zip(new.labels).is_some_and(|(old, new)| old != new);
    // The counters start again from zero when the server's statistics are reset.
    let written =
        new.unpublished_writes.is_some_and(|now| now > 0 && Some(now) != old.unpublished_writes);
    let possible = [
        (detached, Dropped, "a partition was detached or dropped"),
        (
            // Where there is one partition, a truncate of it looks the same as a rewrite.
            refiled > 0 && !(is_retyped && is_all_refiled && refiled > 1),
            if is_all_refiled { PartitionsRewritten } else { Dropped },
            "a partition was truncated or rewritten",
        ),
        (is_retyped, Keys, "an ALTER TABLE rewrote its rows"),
        (
            has_new_file && !has_new_columns && !new.is_listed,
            if new.is_partition { Dropped } else { Unsure },
            "it was rewritten, as it is when it is unlogged for a time",
        ),
        (
            has_new_file && (old.hides_truncates || new.hides_truncates),
            if new.is_partition { Dropped } else { Truncated },
            "it was truncated or rewritten, and its publication leaves out truncates",
        ),
        (
            old.filled_columns < new.filled_columns,
            Values,
            "existing rows gained a value for a new column",
        ),
        (
            old.publication_options != new.publication_options && old.membership == new.membership,
            Anything,
            "the options of its publication were changed",
        ),
        (relabelled, Values, "a label or a field of one of its types may have been renamed"),
        (old.dropped_columns < new.dropped_columns, ColumnDropped, "a column was dropped"),
        (republished, Anything, "the place of one of its children in the publication changed"),
        (missed, Deletes, "a child had updates or deletes while those were not published"),
        (
            written,
            Deletes,
            "rows were updated or deleted, but with no replica identity only inserts are published",
        ),
    ];
    let has_moved = was_missing || old.membership != new.membership;
    let happened = possible.into_iter().filter(|(happened, ..)| *happened);
    (has_moved.then(|| replacement("its place in the publication changed")).into_iter())
        .chain(happened.map(|(_, suspicion, cause)| Break { cause, suspicion, adds_rows: false }))
        .collect()
}

/// Partitions are in the order of their ids.
pub(super) fn find<'a>(lineage: &'a Lineage, partition: &Partition) -> Option<&'a Partition> {
    let index = lineage.partitions.binary_search_by_key(&partition.id, |other| other.id);
    lineage.partitions.get(index.ok()?)
}
