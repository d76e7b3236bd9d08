//! Shows how a pipeline is getting on: bars on a terminal, and a log line now and then elsewhere.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, MultiProgress, ProgressBar, ProgressStyle};

use super::console::Console;
use crate::commands::{Meter, Stage};
use crate::pipeline::{Health, TableBackfill};

const DRAW_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const RATE_INTERVAL: Duration = Duration::from_secs(1);
const TABLES_SHOWN_MAX: usize = 8;

const SUMMARY_TEMPLATE: &str = "{spinner:.green} {wide_msg}";
const ERROR_TEMPLATE: &str = "{spinner:.yellow} {wide_msg:.yellow}";
const STAGE_TEMPLATE: &str = "{spinner:.green} {prefix} {wide_msg}";
const MEASURED_STAGE_TEMPLATE: &str = "{spinner:.green} {prefix} {bar:20.cyan/dim} {wide_msg}";
const TABLE_TEMPLATE: &str = "  {prefix:28!} {bar:20.cyan/dim} {wide_msg}";

/// Shows the health that `look` gives for as long as `work` runs.
pub(super) fn show_during<T>(
    console: &Console,
    look: impl Fn() -> Health + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (mut bars, mut rate) = (console.bars.as_ref().map(Bars::new), Rate::new(Instant::now()));
    let show = move || {
        let progress = look();
        rate.note(progress.rows, Instant::now());
        match &mut bars {
            Some(bars) => bars.draw(&progress, rate.rows_per_second),
            None if rate.moved => log(&progress, rate.rows_per_second),
            None => {}
        }
    };
    repeat_during(console, show, work)
}

/// Shows the stage that `meter` is at for as long as `work` runs.
pub(super) fn show_stages<T>(console: &Console, meter: &Meter, work: impl FnOnce() -> T) -> T {
    let bar = console.bars.as_ref().map(|screen| screen.add(ProgressBar::no_length()));
    let show = move || {
        let Stage { name, done, total } = meter.stage();
        let count = match done {
            0 => String::new(),
            _ if done > total => HumanCount(done).to_string(),
            _ => format!("{} of about {}", HumanCount(done), HumanCount(total)),
        };
        let Some(bar) = &bar else { return tracing::info!("{name} {count}") };
        bar.set_style(style(if total == 0 { STAGE_TEMPLATE } else { MEASURED_STAGE_TEMPLATE }));
        bar.set_prefix(printable(&name));
        bar.set_message(count);
        bar.update(|state| {
            state.set_len(total.max(done));
            state.set_pos(done);
        });
        // Or the rate limit could leave one stage's name beside another's count.
        bar.force_draw();
    };
    repeat_during(console, show, work)
}

fn repeat_during<T>(
    console: &Console,
    mut show: impl FnMut() + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, ended) = mpsc::channel::<()>();
    let interval = if console.bars.is_some() { DRAW_INTERVAL } else { LOG_INTERVAL };
    thread::scope(|scope| {
        // Dropped on a panic too, which lets the scope end.
        let _working = working;
        scope.spawn(move || {
            while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                show();
            }
        });
        work()
    })
}

struct Rate {
    rows_per_second: u64,
    moved: bool,
    rows_then: u64,
    then: Instant,
}

impl Rate {
    fn new(now: Instant) -> Self {
        Self { rows_per_second: 0, moved: false, rows_then: 0, then: now }
    }

    fn note(&mut self, rows: u64, now: Instant) {
        let elapsed = now - self.then;
        if elapsed >= RATE_INTERVAL {
            let new_rows = rows.saturating_sub(self.rows_then);
            let rows_per_second = (new_rows as f64 / elapsed.as_secs_f64()).round() as u64;
            *self = Self { rows_per_second, moved: new_rows > 0, rows_then: rows, then: now };
        }
    }
}

fn log(progress: &Health, rows_per_second: u64) {
    let tables = progress.backfill.reading().take(TABLES_SHOWN_MAX);
    let tables = tables.map(|table| format!("; {} {}", table.table, table_summary(table)));
    tracing::info!("{}{}", summary(progress, rows_per_second), String::from_iter(tables));
}

fn summary(progress: &Health, rows_per_second: u64) -> String {
    let Some(position) = &progress.position else { return "starting".to_owned() };
    let backfill = match progress.backfill.tables_left {
        0 => String::new(),
        1 => ", 1 table to backfill".to_owned(),
        tables => format!(", {tables} tables to backfill"),
    };
    let (rows, rate) = (HumanCount(progress.rows), HumanCount(rows_per_second));
    let lag = match progress.lag_transactions {
        Some(count) => format!("{} transactions", HumanCount(count)),
        None => HumanBytes(progress.lag_bytes.unwrap_or_default()).to_string(),
    };
    format!("{rows} rows sent ({rate}/s), {lag} behind at {position}{backfill}")
}

fn table_summary(table: &TableBackfill) -> String {
    let rows = HumanCount(table.rows_sent);
    // The estimate comes from the server's statistics, which can be missing or stale.
    if table.rows_sent >= table.rows_estimate {
        return format!("{rows} rows");
    }
    format!("{rows} of about {} rows", HumanCount(table.rows_estimate))
}

/// A summary line with a bar beneath it for each table. Each is wiped when it is dropped.
struct Bars<'a> {
    screen: &'a MultiProgress,
    summary: ProgressBar,
    tables: BTreeMap<String, ProgressBar>,
}

impl<'a> Bars<'a> {
    fn new(screen: &'a MultiProgress) -> Self {
        Self { screen, summary: screen.add(ProgressBar::new_spinner()), tables: BTreeMap::new() }
    }

    fn draw(&mut self, progress: &Health, rows_per_second: u64) {
        let shown = || progress.backfill.reading().take(TABLES_SHOWN_MAX);
        self.tables.retain(|name, _| shown().any(|table| table.table == *name));
        for table in shown() {
            let bar = self.tables.entry(table.table.clone()).or_insert_with(|| {
                let bar = ProgressBar::no_length().with_style(style(TABLE_TEMPLATE));
                self.screen.add(bar.with_prefix(printable(&table.table)))
            });
            bar.update(|state| {
                state.set_len(table.rows_estimate.max(table.rows_sent + 1));
                state.set_pos(table.rows_sent);
            });
            bar.set_message(table_summary(table));
        }
        let (template, message) = match &progress.cause {
            Some(cause) => {
                (ERROR_TEMPLATE, format!("{}: {}", progress.state.as_str(), printable(cause)))
            }
            None => (SUMMARY_TEMPLATE, summary(progress, rows_per_second)),
        };
        self.summary.set_style(style(template));
        self.summary.set_message(message);
        self.summary.tick();
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    style.progress_chars("━╸─")
}

/// A table's name can hold what a terminal would take for a command.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_covers_the_last_interval_and_notices_a_standstill() {
        let start = Instant::now();
        let mut rate = Rate::new(start);
        rate.note(500, start + LOG_INTERVAL);
        assert_eq!((rate.rows_per_second, rate.moved), (50, true));
        rate.note(501, start + LOG_INTERVAL * 2);
        assert_eq!((rate.rows_per_second, rate.moved), (0, true));
        rate.note(501, start + LOG_INTERVAL * 3);
        assert!(!rate.moved);
    }

    #[test]
    fn an_estimate_that_has_been_passed_is_not_shown() {
        let table = |rows_sent| TableBackfill {
            table: "s.t".to_owned(),
            phase: crate::pipeline::BackfillPhase::Reading,
            rows_sent,
            rows_estimate: 2000,
            last_backfill: None,
            is_held_up: false,
        };
        assert_eq!(table_summary(&table(1000)), "1,000 of about 2,000 rows");
        assert_eq!(table_summary(&table(2500)), "2,500 rows");
    }
}
