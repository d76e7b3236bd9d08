//! The disk that transactions and keyless tables wait on, when there is too little of it.

use std::process::Command;

use super::*;

on_both!(
    a_transaction_over_the_limit_halts_and_goes_through_once_it_is_raised,
    a_full_disk_halts_and_the_transaction_goes_through_once_there_is_room,
    a_keyless_table_is_under_the_same_limit,
);

const MEBIBYTE: u64 = 1 << 20;

/// Six megabytes, of which MySQL's connector keeps four in memory.
fn large_insert<D: Database>() -> String {
    format!("INSERT INTO t SELECT g, repeat('{CANARY}', 150) FROM {}", D::series(1, 4000))
}

/// A stopped connector, with a large transaction between two small ones ahead of it.
fn before_a_large_transaction<D: Database>() -> (Scenario<D>, SpillFolder) {
    let mut s = Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY, v text)");
    if D::dialect(true, false) {
        s.sql(&format!("ALTER DATABASE {} SET logical_decoding_work_mem = '64kB'", s.name));
    }
    let folder = SpillFolder::of(&mut s);
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (0, '')");
    s.sql(&large_insert::<D>());
    s.sql("INSERT INTO t VALUES (4001, '')");
    (s, folder)
}

fn assert_goes_through<D: Database>(s: &Scenario<D>, folder: &SpillFolder) {
    assert_eq!(ids(s), [0]);
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ids(s), Vec::from_iter(0..=4001));
    assert_whole_transactions(&s.records("t"));
    assert!(folder.open_in(&run).is_empty() && !folder.has_names());
}

fn a_transaction_over_the_limit_halts_and_goes_through_once_it_is_raised<D: Database>() {
    let (mut s, folder) = before_a_large_transaction::<D>();
    let halt = s.set("spill.max.bytes", MEBIBYTE).spawn().expect_halt("spill-limit");
    assert!(halt.contains("1048576 bytes") && halt.contains("raise spill.max.bytes"), "{halt}");
    s.set("spill.max.bytes", 8 * MEBIBYTE);
    assert_goes_through(&s, &folder);
}

fn a_full_disk_halts_and_the_transaction_goes_through_once_there_is_room<D: Database>() {
    let (s, folder) = before_a_large_transaction::<D>();
    let (mut shell, error) = with_little_room(&folder);
    shell.args([env!("CARGO_BIN_EXE_rowferry"), "run", &s.connector_file()]);
    let halt =
        Process::spawn(shell.args(["--bootstrap-servers", &s.bootstrap])).expect_halt("disk");
    assert!(halt.contains(error) && halt.contains(s.setting("spill.dir").unwrap()), "{halt}");
    assert_goes_through(&s, &folder);
}

/// Runs its arguments with a small file system on the folder, which only they see. Where the
/// machine allows no such thing, their files are limited instead. Also gives the error to expect.
fn with_little_room(folder: &SpillFolder) -> (Command, &'static str) {
    let mounting = || {
        let mut command = Command::new("unshare");
        let script = r#"mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@""#;
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(folder.0.path());
        command
    };
    if mounting().arg("true").output().is_ok_and(|output| output.status.success()) {
        return (mounting(), "No space left on device");
    }
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ && ulimit -f 2048 && exec "$@""#, "sh"]);
    (command, "File too large")
}

fn a_keyless_table_is_under_the_same_limit<D: Database>() {
    let mut s = Scenario::on(D::shared(), "CREATE TABLE t (id int, v text)");
    s.sql(&large_insert::<D>());
    s.set("spill.max.bytes", MEBIBYTE).spawn().expect_halt("spill-limit");
    s.unset("spill.max.bytes").start_and_backfill();
    assert_ledger(&s.records("t"), &s.rows("t"));
}

#[test]
fn without_streaming_postgres_needs_no_disk() {
    let (mut s, folder) = before_a_large_transaction::<Cluster>();
    s.set("spill.max.bytes", MEBIBYTE).spawn().expect_halt("spill-limit");
    s.set("slot.streaming", false);
    assert_goes_through(&s, &folder);
}

#[test]
fn postgres_holds_the_transaction_itself_if_the_systems_directory_fails() {
    let (mut s, folder) = before_a_large_transaction::<Cluster>();
    s.unset("spill.dir");
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowferry"));
    command.args(["run", &s.connector_file(), "--bootstrap-servers", &s.bootstrap]);
    let run = Process::spawn(command.env("TMPDIR", folder.0.path().join("missing")));
    run.wait_for_log("as with slot.streaming=false");
    s.catch_up(&run);
    assert_eq!(ids(&s), Vec::from_iter(0..=4001));
}

#[test]
fn a_kill_leaves_no_file_of_a_prepared_mysql_transaction_which_still_arrives() {
    let mut s = Scenario::on(Mysql::private(&[]), "CREATE TABLE t (id int PRIMARY KEY, v text)");
    let folder = SpillFolder::of(&mut s);
    let run = s.start_and_backfill();
    let session = s.connect();
    session.sql(&format!("XA START 'a'; {}; XA END 'a'; XA PREPARE 'a'", large_insert::<Mysql>()));
    s.catch_up(&run);
    assert!(matches!(folder.open_in(&run)[..], [bytes] if bytes > MEBIBYTE));
    run.kill();
    assert!(!folder.has_names());

    session.sql("XA COMMIT 'a'");
    s.catch_up(&s.start());
    assert_eq!(ids(&s), Vec::from_iter(1..=4000));
}

#[test]
fn a_directory_that_cannot_be_written_to_is_refused_at_the_start() {
    let mut s = Scenario::new(TABLES);
    let not_a_directory = s.file("");
    let refusal = s.set("spill.dir", &not_a_directory).spawn().expect_refusal("bad-config");
    assert!(refusal.contains(&not_a_directory), "{refusal}");
    let check = s.command("check", &[]);
    check.expect_exit(1);
    assert!(check.output().contains("spill.dir"));
    s.assert_nothing_created();
}
