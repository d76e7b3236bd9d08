//! `/metrics`, worked out from the monitors at each scrape. A figure that is not known is left out.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{ConnectorView, Observed, Overview};
use crate::model::Alteration;
use crate::pipeline::{BackfillPhase, Condition, Equality, Health, Problem, TableBackfill, Totals};
use MetricType::{Counter, Gauge};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CONNECT_STATES: [&str; 6] =
    ["RUNNING", "PAUSED", "STOPPED", "FAILED", "RESTARTING", "UNASSIGNED"];

#[derive(Debug)]
struct Reading {
    name: String,
    health: Health,
    totals: Totals,
}

/// Values, each with the label that it has beside `connector`.
type Samples<'a> = Vec<(Option<(&'static str, &'a str)>, f64)>;
/// The name, without the `_total` of a counter; the type; the help; the samples of one connector.
type Metric = (&'static str, MetricType, &'static str, fn(&Reading) -> Samples<'_>);

const METRICS: &[Metric] = &[
    ("rowferry_connector_state", Gauge, "1 for the state that the connector is in", |r| {
        let is = |state: Condition| (state.as_str(), u64::from(state == r.health.state));
        by("state", Condition::ALL.map(is))
    }),
    ("rowferry_connector_state_seconds", Gauge, "How long it has been in that state", |r| {
        seconds(u64::try_from(r.health.at_millis - r.health.since_millis).ok().or(Some(0)))
    }),
    ("rowferry_rows", Counter, "Rows committed to Kafka", |r| {
        let counts = &r.totals.committed;
        by("origin", [("stream", counts.streamed_rows), ("backfill", counts.backfilled_rows)])
    }),
    ("rowferry_records", Counter, "Records committed, with tombstones and heartbeats", |r| {
        one(r.totals.committed.records)
    }),
    ("rowferry_record_bytes", Counter, "Their keys and values, before compression", |r| {
        one(r.totals.committed.bytes)
    }),
    ("rowferry_lag_seconds", Gauge, "How far Kafka is behind the database", |r| {
        seconds(r.health.lag_millis)
    }),
    ("rowferry_lag_bytes", Gauge, "Log that is not yet delivered", |r| one(r.health.lag_bytes)),
    ("rowferry_lag_transactions", Gauge, "Transactions that are not yet delivered", |r| {
        one(r.health.lag_transactions)
    }),
    ("rowferry_retained_log_bytes", Gauge, "Log that the server holds for the slot", |r| {
        one(r.health.retained_bytes)
    }),
    ("rowferry_log_room_bytes", Gauge, "Log that can be written before the slot is lost", |r| {
        one(r.health.room_bytes)
    }),
    ("rowferry_log_room_seconds", Gauge, "Time before undelivered log can expire", |r| {
        one(r.health.room_seconds)
    }),
    ("rowferry_log_at_risk", Gauge, "1 once over half of a limit on the log is used", |r| {
        one(u64::from(r.health.log_warning.is_some()))
    }),
    ("rowferry_spilled_bytes", Gauge, "Disk that transactions and keyless tables wait on", |r| {
        one(r.health.spilled_bytes)
    }),
    ("rowferry_backfill_tables_left", Gauge, "Tables that are being read, or wait to be", |r| {
        one(r.health.backfill.tables_left as u64)
    }),
    ("rowferry_backfill_paused", Gauge, "1 while backfills are paused", |r| {
        one(u64::from(r.health.backfill.paused))
    }),
    ("rowferry_backfill_idle_seconds", Gauge, "How long a backfill has not moved", |r| {
        let idle = r.health.backfill.moved_at_millis.map(|at| r.health.at_millis - at);
        seconds(Some(idle.and_then(|idle| idle.try_into().ok()).unwrap_or(0)))
    }),
    ("rowferry_backfill_rows", Gauge, "Rows sent of a table that is not done", |r| {
        by("table", r.unfinished().map(|table| (&*table.table, table.rows_sent)))
    }),
    ("rowferry_backfill_estimated_rows", Gauge, "The server's estimate of its rows", |r| {
        let estimated = r.unfinished().filter(|table| table.rows_estimate > 0);
        by("table", estimated.map(|table| (&*table.table, table.rows_estimate)))
    }),
    ("rowferry_retries", Counter, "Faults that were retried", |r| one(r.totals.retries)),
    ("rowferry_halts", Counter, "Halts", |r| {
        by("code", r.totals.halts.iter().map(|(&code, &count)| (code, count)))
    }),
    ("rowferry_halted", Gauge, "1 for the code that the connector is halted with", |r| {
        by("code", r.health.halt.iter().map(|halt| (&*halt.code, 1)))
    }),
    ("rowferry_uncaptured_tables", Gauge, "Selected tables that do not flow whole", |r| {
        one(r.health.concerns.uncaptured_tables as u64)
    }),
    ("rowferry_table_uncaptured", Gauge, "1 for each of them, up to 100", |r| {
        by("table", r.health.concerns.uncaptured.iter().map(|it| (&*it.table, 1)))
    }),
    (
        "rowferry_drifted_tables",
        Gauge,
        "Tables whose topic may differ, and that need a person",
        |r| one(r.health.concerns.drifted_tables as u64),
    ),
    ("rowferry_table_drifted", Gauge, "1 for each of them, up to 100", |r| {
        r.tables_in(Equality::Drifted)
    }),
    ("rowferry_healing_tables", Gauge, "Tables that are being healed, or wait to be", |r| {
        one(r.health.healing.tables_left as u64)
    }),
    ("rowferry_table_healing", Gauge, "1 for each of them, up to 100", |r| {
        r.tables_in(Equality::Healing)
    }),
    (
        "rowferry_table_incomparable",
        Gauge,
        "1 for a table that cannot be compared, up to 100",
        |r| r.tables_in(Equality::Incomparable),
    ),
    (
        "rowferry_table_equal_age_seconds",
        Gauge,
        "Time since a table was found equal, for up to 100",
        |r| {
            let age = |at: i64| u64::try_from((r.health.at_millis - at) / 1000).unwrap_or(0);
            by(
                "table",
                r.health
                    .healing
                    .tables
                    .iter()
                    .filter_map(|it| Some((&*it.table, age(it.equal_at_millis?)))),
            )
        },
    ),
    ("rowferry_healed_rows", Counter, "Rows sent again or deleted, to mend a topic", |r| {
        one(r.totals.committed.healed_rows)
    }),
    ("rowferry_split_transactions", Counter, "Source transactions committed in parts", |r| {
        one(r.totals.committed.split_transactions)
    }),
    ("rowferry_dead_letters", Counter, "Records that were too large, and were skipped", |r| {
        one(r.totals.committed.dead_letters)
    }),
    ("rowferry_altered_values", Counter, "Values that were not written exactly", |r| {
        let count = |kind: Alteration| (kind.as_str(), r.totals.committed.altered.get(kind));
        by("kind", Alteration::ALL.map(count))
    }),
];

fn one(value: impl Into<Option<u64>>) -> Samples<'static> {
    Vec::from_iter(value.into().map(|value| (None, value as f64)))
}

fn seconds(millis: Option<u64>) -> Samples<'static> {
    Vec::from_iter(millis.map(|millis| (None, millis as f64 / 1000.0)))
}

fn by<'a>(label: &'static str, values: impl IntoIterator<Item = (&'a str, u64)>) -> Samples<'a> {
    values.into_iter().map(|(text, value)| (Some((label, text)), value as f64)).collect()
}

impl Reading {
    fn tables_in(&self, state: Equality) -> Samples<'_> {
        let tables = self.health.healing.tables.iter().filter(|it| it.state == state);
        by("table", tables.map(|it| (&*it.table, 1)))
    }

    fn unfinished(&self) -> impl Iterator<Item = &TableBackfill> {
        self.health.backfill.tables.iter().filter(|table| table.phase != BackfillPhase::Done)
    }
}

#[derive(Debug)]
struct Scrape {
    readings: Vec<Reading>,
    overview: Overview,
}

pub(super) async fn scrape(
    State(observed): State<Arc<dyn Observed>>,
) -> Result<impl IntoResponse, StatusCode> {
    let readings = observed.monitors().into_iter().map(|monitor| Reading {
        name: monitor.name(),
        health: monitor.health(),
        totals: monitor.totals(),
    });
    let (mut registry, mut body) = (Registry::default(), String::new());
    let scrape = Scrape { readings: readings.collect(), overview: observed.overview() };
    registry.register_collector(Box::new(scrape));
    text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], body))
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        encoder
            .encode_descriptor("rowferry_build_info", "The release", None, Gauge)?
            .encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?
            .encode_gauge(&1)?;
        for &(name, kind, help, samples) in METRICS {
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            for reading in &self.readings {
                for (label, value) in samples(reading) {
                    let connector = ("connector", reading.name.as_str());
                    let labels: Vec<_> = [connector].into_iter().chain(label).collect();
                    let mut sample = metric.encode_family(&labels)?;
                    match kind {
                        Counter => sample.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                        _ => sample.encode_gauge(&value)?,
                    }
                }
            }
        }
        let (name, help) = ("rowferry_commit_duration_seconds", "Sending and committing a batch");
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for Reading { name, totals, .. } in &self.readings {
            totals.commit_seconds.encode(metric.encode_family(&[("connector", name.as_str())])?)?;
        }
        self.encode_attention(&mut encoder)?;
        self.encode_cluster(&mut encoder)
    }
}

impl Scrape {
    /// Of this process's connectors, and of any that no worker speaks for.
    fn encode_attention(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let Overview { workers, connectors, notice, .. } = &self.overview;
        let me = workers.iter().find(|worker| worker.is_self).map(|worker| &worker.id);
        let is_ours = |it: &&ConnectorView| {
            it.worker.as_ref().is_none_or(|worker| Some(worker) == me)
                // To a worker that is cut off, all others seem silent.
                || (notice.is_none() && it.attention.iter().any(|it| it.reason == Problem::SILENT))
        };
        let (name, help) =
            ("rowferry_needs_attention", "1 while it needs attention, for any reason");
        let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
        for ConnectorView { name, attention, .. } in connectors.iter().filter(is_ours) {
            let needs_it = i64::from(!attention.is_empty());
            metric.encode_family(&[("connector", name.as_str())])?.encode_gauge(&needs_it)?;
        }
        let (name, help) = ("rowferry_attention", "1 for each reason why it needs attention");
        let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
        for ConnectorView { name, attention, .. } in connectors.iter().filter(is_ours) {
            let reasons = attention.iter().map(|it| (it.reason.as_str(), it.severity.as_str()));
            for (reason, severity) in BTreeSet::from_iter(reasons) {
                let labels = [("connector", &**name), ("reason", reason), ("severity", severity)];
                metric.encode_family(&labels)?.encode_gauge(&1)?;
            }
        }
        Ok(())
    }

    /// As this worker sees it. A connector that no worker runs is in no other metric.
    fn encode_cluster(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let Overview { group, workers, connectors, .. } = &self.overview;
        let group = group.as_deref().map(|group| ("group", group));
        let help = "Workers in the group";
        let mut metric =
            encoder.encode_descriptor("rowferry_cluster_workers", help, None, Gauge)?;
        if let Some(group) = group {
            metric.encode_family(&[group])?.encode_gauge(&workers.len())?;
        }
        let (name, help) = ("rowferry_cluster_connectors", "Its connectors, by Connect's state");
        let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
        let Some(group) = group else { return Ok(()) };
        CONNECT_STATES.into_iter().try_for_each(|state| {
            let count = connectors.iter().filter(|connector| connector.state == state).count();
            metric.encode_family(&[group, ("state", state)])?.encode_gauge(&count)
        })
    }
}
