use std::net::TcpListener;
use std::sync::LazyLock;

use super::*;
use crate::model::{Expiry, Fault, Position};

static SILENT_DATABASE: LazyLock<TcpListener> =
    LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());

fn config() -> ConnectorConfig {
    let port = SILENT_DATABASE.local_addr().unwrap().port().to_string();
    ConnectorConfig::minimal_with(&[("database.hostname", "127.0.0.1"), ("database.port", &port)])
        .unwrap()
}

fn monitor() -> Monitor {
    let monitor = Monitor::new(&config());
    monitor.starting();
    monitor.saw_log(LogUse { retained_bytes: Some(1), ..LogUse::default() });
    monitor
}

fn halt(code: HaltCode) -> Halt {
    Halt::new(code, "cause", "remedy")
}

#[test]
fn a_halt_is_counted_and_ends_with_a_start_but_not_with_a_pause() {
    let monitor = monitor();
    monitor.halted(&halt(HaltCode::SchemaChange));
    assert_eq!(monitor.progress().halt.unwrap().code, "schema-change");
    monitor.stopped(None);
    let health = monitor.progress();
    assert_eq!((health.state, &*health.attention[0].reason), (Condition::Stopped, "halted"));
    monitor.starting();
    assert_eq!(monitor.progress().attention, []);
    assert_eq!(monitor.totals().halts["schema-change"], 1);
}

#[test]
fn a_figure_that_can_no_longer_be_had_is_not_shown() {
    let (fenced, refused) = (monitor(), monitor());
    fenced.halted(&halt(HaltCode::Fenced));
    assert_eq!(fenced.health().retained_bytes, None);
    refused.polled(Err(halt(HaltCode::AuthFailed).into()));
    assert_eq!(refused.progress().retained_bytes, None);
}

#[test]
fn a_refused_password_is_tried_again_only_with_new_settings() {
    let monitor = monitor();
    monitor.polled(Err(Fault::Unreachable("cause".to_owned())));
    assert!(!monitor.lock().poller.is_refused);
    monitor.polled(Err(halt(HaltCode::AuthFailed).into()));
    monitor.lock().poller.polled_at = 0;
    monitor.health();
    assert_eq!(monitor.lock().poller.polled_at, 0);
    monitor.reconfigure(&config());
    assert!(!monitor.lock().poller.is_refused);
}

#[test]
fn an_expiring_binlog_is_warned_of_while_halted_or_paused_but_not_once_finished() {
    let monitor = monitor();
    monitor.lock().liveness.recalled(Some(Position::count(1)), Some(0));
    let name = ["", "binlog_expire_logs_seconds", ""];
    let expiry = Some(Expiry { limit_seconds: 60, used_seconds: None, name });
    monitor.saw_log(LogUse { expiry, ..LogUse::default() });
    monitor.halted(&halt(HaltCode::SchemaChange));
    assert_eq!(monitor.progress().room_seconds, Some(0));
    monitor.stopped(None);
    assert!(monitor.progress().log_warning.unwrap().contains("binlog_expire_logs_seconds"));
    monitor.finished();
    assert_eq!(monitor.progress().log_warning, None);
}
