//! The figures of `/metrics`, and the alert rules, dashboard and manual that name them.

use std::collections::BTreeSet;

use fancy_regex::Regex;

use super::*;

const ALERTS: &str = include_str!("../../../../deploy/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../../deploy/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../../../docs/reference/metrics.md");
const REASONS: &str = include_str!("../../../../docs/monitoring.md");
const JUDGEMENT: &str = include_str!("../../../../src/pipeline/monitor/attention.rs");

#[test]
fn rows_backfill_progress_and_drift_are_counted() {
    let mut s = Scenario::new(
        r#"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 3);
           CREATE TABLE "a""b" (id int PRIMARY KEY); INSERT INTO "a""b" SELECT generate_series(1, 1000);
           ANALYZE "a""b""#,
    ).without_healing();
    s.set("table.include.list", "public.t");
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    s.sql("INSERT INTO t VALUES (4); DELETE FROM t WHERE id = 1");
    s.catch_up(&served.run);
    for (name, label, value) in [
        ("rows_total", "backfill", 3.0),
        ("rows_total", "stream", 2.0),
        // With the tombstone.
        ("records_total", "", 6.0),
        ("backfill_tables_left", "", 0.0),
        ("drifted_tables", "", 0.0),
    ] {
        assert_eq!(served.metric(name, label), Some(value), "{name} {label}");
    }
    assert!(served.metric("record_bytes_total", "") > Some(100.0));
    assert!(served.metric("commit_duration_seconds_count", "") >= Some(2.0));
    served.wait_for_metric("retained_log_bytes", "", |bytes| bytes > 0.0);
    s.sql("TRUNCATE t");
    served.wait_for_metric("drifted_tables", "", |tables| tables == 1.0);
    assert_eq!(served.health()["drift"][0]["table"], "public.t");
    served.run.stop();

    s.unset("table.include.list").set("snapshot.max.rows.per.second", 1);
    let (served, table) = (Served::start(&s, ""), r#"table="public.a\"b""#);
    served.wait_for_metric("backfill_rows", table, |rows| rows > 0.0);
    assert_eq!(served.metric("backfill_estimated_rows", table), Some(1000.0));
    assert_eq!(served.metric("backfill_tables_left", ""), Some(1.0));
    assert_eq!(served.metric("drifted_tables", ""), Some(1.0));
}

#[test]
fn an_open_transaction_shows_as_spilled_bytes_until_it_ends() {
    let s = Scenario::on(Cluster::private(&["logical_decoding_work_mem = 64kB"]), TABLE);
    let (served, open) = (Served::start(&s, ""), s.connect());
    served.run.wait_for_log("backfill complete");
    open.sql("BEGIN; INSERT INTO t SELECT generate_series(2, 20000)");
    served.wait_for_metric("spilled_bytes", "", |bytes| bytes > 300_000.0);
    open.sql("ROLLBACK");
    served.wait_for_metric("spilled_bytes", "", |bytes| bytes == 0.0);
}

#[test]
fn only_values_that_lost_something_are_counted_as_altered() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric, f float8, m money, at timestamp[], i interval,
                         v varbit, b bit(3), large text);
         ALTER TABLE t ALTER large SET STORAGE EXTERNAL;
         INSERT INTO t VALUES
            (1, 0.1, 0.1234567890123456, 1, '{2020-01-01 10:00:00.123}', '3 days 1 minute', '10', '010', repeat('x', 9000)),
            (2, 9007199254740993, 0, 92233720368547758.07, '{2020-01-01 10:00:00.1234}', '1 month', '01', '010', NULL)",
    );
    s.set("decimal.handling.mode", "double").set("time.precision.mode", "connect");
    s.set("varbit.handling.mode", "number").set("unchanged.toast.handling", "placeholder");
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    s.sql("UPDATE t SET n = 2 WHERE id = 1");
    s.catch_up(&served.run);
    for (kind, count) in [
        ("decimal_rounded", 2.0),
        ("time_cut", 1.0),
        ("interval_months", 1.0),
        ("bits_shortened", 1.0),
        ("unchanged_mark", 1.0),
    ] {
        assert_eq!(served.metric("altered_values_total", kind), Some(count), "{kind}");
        assert!(MANUAL.contains(&format!("| `{kind}` |")));
    }
}

#[test]
fn mysql_lags_in_transactions_also_while_it_cannot_stream() {
    let mut s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY, day date)");
    s.set("enable.time.adjuster", true);
    let proxy = s.proxy(Server::Registry);
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    s.sql("SET sql_mode = ''; INSERT INTO t VALUES (1, '0000-00-00'), (2, '0050-01-01'), (3, '2020-01-01')");
    served.wait_for_metric("rows_total", "stream", |rows| rows == 3.0);
    for kind in ["zero_date", "year_adjusted"] {
        assert_eq!(served.metric("altered_values_total", kind), Some(1.0), "{kind}");
        assert!(MANUAL.contains(&format!("| `{kind}` |")));
    }
    assert!(served.health()["position"].as_str().unwrap().contains(":1-"));

    proxy.cut();
    s.sql("ALTER TABLE t ADD n int; INSERT INTO t (id) VALUES (4)");
    served.wait_for_health("a retry", |health| health["state"] == "retrying");
    (5..105).for_each(|id| s.sql(&format!("INSERT INTO t (id) VALUES ({id})")));
    served.wait_for_metric("lag_transactions", "", |transactions| transactions > 100.0);
    assert_eq!(served.metric("lag_bytes", ""), None);
    assert_eq!(served.metric("retained_log_bytes", ""), None);
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<Vec<&'a str>> {
    let pattern = Regex::new(pattern).unwrap();
    let groups = pattern.captures_iter(text).map(|found| {
        found.unwrap().iter().skip(1).map(|group| group.map_or("", |g| g.as_str())).collect()
    });
    groups.collect()
}

/// The names and label values in `queries` that `scrape` does not have.
fn unknown(queries: &str, scrape: &str) -> Vec<String> {
    let mut unknown = Vec::new();
    for selector in captures(r"(rowferry_\w+)(?:\{([^}]*)\})?", &queries.replace("\\\"", "\"")) {
        let (name, start) = (selector[0], format!("{}{{", selector[0]));
        let samples: Vec<_> = scrape.lines().filter(|line| line.starts_with(&start)).collect();
        if samples.is_empty() && !declared(scrape).contains(name) {
            unknown.push(name.to_owned());
        }
        for matcher in captures(r#"(\w+)=~?"([^$"]*)""#, selector[1]) {
            let labels = matcher[1].split('|').map(|value| format!("{}=\"{value}\"", matcher[0]));
            // Only a worker has samples of its cluster.
            let is_there = |label: &String| samples.iter().any(|sample| sample.contains(label));
            unknown.extend(labels.filter(|label| !samples.is_empty() && !is_there(label)));
        }
    }
    unknown
}

fn declared(scrape: &str) -> BTreeSet<String> {
    let name =
        |it: Vec<&str>| format!("{}{}", it[0], if it[1] == "counter" { "_total" } else { "" });
    captures(r"# TYPE (\w+) (\w+)", scrape).into_iter().map(name).collect()
}

#[test]
fn the_alerts_the_dashboard_and_the_manual_name_real_metrics() {
    let s = Scenario::new(TABLE);
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    let scrape = served.metrics();
    serde_json::from_str::<Value>(DASHBOARD).unwrap();
    for queries in [ALERTS, DASHBOARD] {
        assert!(queries.matches("rowferry_").count() > 10);
        assert_eq!(unknown(queries, &scrape), [""; 0]);
    }
    for reason in captures(r#"reason[=!]~?"([^"]*)""#, ALERTS).concat().join("|").split('|') {
        let is_real = JUDGEMENT.contains(&format!("\"{reason}"));
        assert!(is_real && REASONS.contains(&format!("`{reason}`")), "{reason}");
    }
    let misspelled = r#"rowferry_rows + rowferry_connector_state{state=~"halted|stuck"}"#;
    assert_eq!(unknown(misspelled, &scrape), ["rowferry_rows", r#"state="stuck""#]);
    let listed = captures(r"\n\| `(rowferry_\w+)` \|", MANUAL);
    assert_eq!(BTreeSet::from_iter(listed.iter().map(|it| it[0].to_owned())), declared(&scrape));
}
