//! Reads tables and the settled part of their topics at the same time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::buckets::Buckets;
use super::layout::TopicLayout;
use super::meter::Meter;
use super::report::TopicReport;
use super::tables::TableScan;
use super::topics::TopicScan;
use crate::kafka::Spans;
use crate::model::{Fault, Halt};
use crate::runtime::in_current_span;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Says how long the tables took. A topic whose tables cannot be read gets that in its report.
pub(super) fn read_side_by_side(
    tables: &mut TableScan<'_>,
    rows: &mut Buckets,
    records: &mut TopicScan<'_>,
    (layouts, settled): (&[TopicLayout], &BTreeMap<String, Spans>),
    reports: &mut [TopicReport],
) -> Result<Duration, Fault> {
    let is_compared = |&(index, _): &(u32, _)| reports[index as usize].outcome.counts().is_some();
    let topics = Vec::from_iter((0..).zip(layouts).filter(is_compared));
    let (progress, is_unwanted) = (Meter::default(), AtomicBool::new(false));
    let (sender, outcome) = mpsc::channel();
    let mut read_topics = || {
        let spans = topics.iter().filter_map(|it| Some((*it, settled.get(&it.1.topic)?)));
        spans
            .into_iter()
            .try_for_each(|(it, spans)| records.read(it, spans, false, (&progress, &is_unwanted)))
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("topic reader".to_owned());
        let read_topics = in_current_span(move || drop(sender.send(read_topics())));
        thread.spawn_scoped(scope, read_topics).map_err(Halt::no_thread)?;

        let started = Instant::now();
        let read = topics.iter().try_for_each(|&topic| {
            let outcome = tables.read(topic, rows)?;
            outcome.into_iter().for_each(|it| reports[topic.0 as usize].outcome = it);
            Ok::<_, Fault>(())
        });
        let read_for = started.elapsed();
        if read.is_err() || reports.iter().all(|it| it.outcome.counts().is_none()) {
            is_unwanted.store(true, Ordering::Relaxed);
            return read.map(|()| read_for);
        }
        loop {
            tables.meter.show(progress.stage());
            match outcome.recv_timeout(PROGRESS_INTERVAL) {
                Ok(read) => return read.map(|()| read_for),
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(Halt::internal("a topic reader's thread panicked").into()),
            }
        }
    })
}
