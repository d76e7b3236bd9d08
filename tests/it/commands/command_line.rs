//! Flags, logs, shell completions and the basics of `tail`.

use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn tail(topic: &str, options: &[&str]) -> Process {
    let (broker, registry) = (variable("TEST_KAFKA"), variable("TEST_REGISTRY"));
    let arguments = ["tail", topic, "--bootstrap-servers", &broker, "--schema-registry", &registry];
    Process::rowferry(&[&arguments, options].concat())
}

#[test]
fn tail_prints_the_committed_records_as_json_lines() {
    let s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    s.sql(&format!("UPDATE t SET v = '{CANARY}'; DELETE FROM t"));
    s.catch_up(&run);
    let records = s.records("t");
    assert_eq!(ops(&records), "rud-");

    for first in [0, 2] {
        let offset = records[first].offset.to_string();
        let tail = tail(&s.topic("t"), &["--from-offset", &offset, "--exit"]);
        tail.expect_exit(0);
        let lines = json_lines(&tail.output());
        assert_eq!(lines.len(), records.len() - first);
        for (line, record) in lines.iter().zip(&records[first..]) {
            assert_eq!([&line["partition"], &line["offset"]], [0, record.offset]);
            assert_eq!([&line["key"], &line["value"]], [&record.key, &record.value]);
            assert!(line["timestamp"].is_i64());
        }
    }
}

#[test]
fn tail_follows_a_topic_until_it_is_stopped() {
    let s = Scenario::new(TABLE);
    let _run = s.start_and_backfill();
    let tail = tail(&s.topic("t"), &["--from-offset", "0"]);
    let has_lines = |count| tail.output().matches('\n').count() == count;
    tail.wait_until("the first record", || has_lines(1));
    s.sql("INSERT INTO t VALUES (2, 'b')");
    tail.wait_until("the second record", || has_lines(2));
    tail.stop();
    assert_eq!(json_lines(&tail.output())[1]["value"]["after"], json!({"id": 2, "v": "b"}));
}

#[test]
fn tail_names_a_topic_that_does_not_exist() {
    let tail = tail("no-such-topic", &["--exit"]);
    assert!(tail.expect_refusal("bad-config").contains("no-such-topic"));
}

#[test]
fn bad_usage_exits_with_2() {
    for arguments in [&[][..], &["run"], &["ferry"]] {
        let process = Process::rowferry(arguments);
        process.expect_exit(2);
        assert!(process.log().contains("Usage"));
    }
}

#[test]
fn logs_are_plain_off_a_terminal_and_stay_off_stdout() {
    let s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    run.stop();
    assert!(!run.log().contains(['\x1b', '\r']));
    assert_eq!(run.output(), "");
}

#[test]
fn the_completions_complete_a_command_and_a_flag_in_bash() {
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(rowferry sta) COMP_CWORD=1; _rowferry rowferry sta rowferry; echo "${COMPREPLY[*]}"
        COMP_WORDS=(rowferry retire --kee) COMP_CWORD=2; _rowferry rowferry --kee retire; echo "${COMPREPLY[*]}""#;
    let mut command = std::process::Command::new("bash");
    let bash = Process::spawn(command.args(["-c", script, env!("CARGO_BIN_EXE_rowferry")]));
    bash.expect_exit(0);
    assert_eq!(bash.output(), "status\n--keep-slot\n");
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut command = Process::rowferry_command();
    command.args(["run", &s.connector_file(), "--bootstrap-servers", &s.bootstrap]);
    let (_, hard) = rlimit::Resource::NOFILE.get().unwrap();
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe { command.pre_exec(move || rlimit::Resource::NOFILE.set(16, hard)) };
    Process::spawn(&mut command).wait_for_log("backfill complete");
}
