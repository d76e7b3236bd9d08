//! A halt's remedy works as it is printed, be the connector run from a file, by a worker or by a program.

use std::collections::BTreeSet;
use std::thread::{self, JoinHandle};

use rowferry::{
    ConnectorConfig, Halt, KafkaConfig, MemoryCheckpointStore, MemorySnapshotStore, Pipeline,
    StopHandle,
};

use super::*;
use crate::harness::{Cluster, Mysql, commands_in, kafka, wait_until};

/// The second name needs quoting in a shell.
const TABLES: &str = r#"
    CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t DEFAULT VALUES;
    CREATE TABLE "it's $t" (id serial PRIMARY KEY, v text); INSERT INTO "it's $t" DEFAULT VALUES"#;

const INSERT: &str = "INSERT INTO t (v) VALUES ('a')";

/// The setting that a remedy asks for, if any.
type Mend<D = Cluster> = fn(&Scenario<D>, &str) -> Option<(&'static str, String)>;
type Steps<D> = (&'static str, fn(&Scenario<D>), Mend<D>);

enum Case {
    /// Done here: a fault, made while the connector is stopped, and the part of the remedy that is
    /// no command.
    Followed(fn(&Scenario), Mend),
    FollowedOnMysql(fn(&Scenario<Mysql>)),
    /// It takes servers or faults of its own, which this file of `tests/` has. There, the harness
    /// checks that the remedy's commands are whole. They are of the kinds that are followed here.
    Provoked(&'static str),
    /// No black-box test provokes it. Its remedies, which are in this file, have no command.
    Plain(&'static str),
}

use Case::{Followed, FollowedOnMysql, Plain, Provoked};

const AS_PRINTED: Mend = |_, _| None;

const CASES: &[(&str, Case)] = &[
    ("schema-change", Followed(drop_a_column, AS_PRINTED)),
    ("state-missing", Followed(|s| kafka::delete_topic(&s.state_topic()), AS_PRINTED)),
    ("slot-missing", Followed(Scenario::drop_slot, AS_PRINTED)),
    (
        "state-format",
        Followed(|s| kafka::produce(&s.state_topic(), b"checkpoint", b"{"), AS_PRINTED),
    ),
    (
        "topic-missing",
        Followed(
            |s| {
                kafka::delete_topic(&s.topic("t"));
                s.sql(INSERT);
            },
            |_, remedy| {
                let token = remedy.split([' ', '=', '`', '\'']).find(|word| word.contains('@'))?;
                Some(("topic.changes.accepted", token.to_owned()))
            },
        ),
    ),
    (
        "auth-failed",
        Followed(
            |s| {
                s.sql(&format!(
                    "RESET ROLE; ALTER ROLE {0} PASSWORD 'new-{CANARY}'; SET ROLE {0}",
                    s.name
                ))
            },
            |_, _| Some(("database.password", format!("new-{CANARY}"))),
        ),
    ),
    (
        "state-topic",
        Followed(
            |s| kafka::configure_topic(&s.state_topic(), "cleanup.policy", "delete"),
            |s, _| {
                kafka::configure_topic(&s.state_topic(), "cleanup.policy", "compact");
                None
            },
        ),
    ),
    ("publication", Followed(|s| s.sql("DROP PUBLICATION dbz_publication"), AS_PRINTED)),
    ("slot-ahead", Followed(replace_the_slot, AS_PRINTED)),
    ("slot-lost", Followed(lose_the_slot, AS_PRINTED)),
    ("record-too-large", Followed(exceed_the_topics_limit, raise_the_topics_limit)),
    ("gtids-purged", FollowedOnMysql(purge_the_binlog)),
    ("statement-logged", FollowedOnMysql(log_a_statement)),
    ("bad-config", Provoked("it/config/bad_input.rs")),
    ("permission-denied", Provoked("it/config/bad_input.rs")),
    ("source-settings", Provoked("it/config/bad_input.rs")),
    ("slot-unavailable", Provoked("it/source/postgres/slots.rs")),
    ("protocol", Provoked("it/source/postgres/slots.rs")),
    ("source-changed", Provoked("it/source/failover/promotions.rs")),
    ("servers-differ", Provoked("it/source/failover/hosts.rs")),
    ("gtids-missing", Provoked("it/source/mysql/binlog/gtids.rs")),
    ("server-id-in-use", Provoked("it/source/mysql/binlog/settings.rs")),
    ("columns-unknown", Provoked("it/source/mysql/binlog/definitions.rs")),
    ("unknown-event", Provoked("it/source/mysql/binlog/damage.rs")),
    ("binlog-damaged", Provoked("it/source/mysql/binlog/damage.rs")),
    ("unrepresentable-value", Provoked("it/source/mysql/values.rs")),
    ("kafka-failed", Provoked("it/kafka/services.rs")),
    ("name-collision", Provoked("it/kafka/topics.rs")),
    ("fenced", Provoked("it/behaviour/crashes.rs")),
    ("transaction-too-large", Provoked("it/behaviour/splits.rs")),
    ("keyless-too-large", Provoked("it/behaviour/races.rs")),
    ("registry-refused", Provoked("it/format/registry.rs")),
    ("disk", Provoked("it/source/spill/disk.rs")),
    ("spill-limit", Provoked("it/source/spill/disk.rs")),
    ("retries-exhausted", Provoked("it/pipeline/outages.rs")),
    ("undecodable-record", Provoked("it/commands/tail.rs")),
    ("range-damaged", Provoked("it/commands/replay.rs")),
    ("not-caught-up", Provoked("it/commands/verify.rs")),
    ("state-unavailable", Plain("model/error/store.rs")),
    ("source-failed", Plain("source/postgres/conn/target.rs")),
    ("takeover", Plain("source/mysql/takeover.rs")),
    ("internal", Plain("model/error/fault.rs")),
];

fn drop_a_column(s: &Scenario) {
    s.sql(r#"ALTER TABLE "it's $t" DROP v; INSERT INTO "it's $t" DEFAULT VALUES"#);
}

fn replace_the_slot(s: &Scenario) {
    s.drop_slot();
    s.sql(INSERT);
    s.create_slot();
}

fn lose_the_slot(s: &Scenario) {
    let admin = s.cluster.connect("postgres");
    let limit = |size: &str| {
        admin.sql(&format!("ALTER SYSTEM SET max_slot_wal_keep_size = '{size}'"));
        admin.sql("SELECT pg_reload_conf()");
    };
    limit("1MB");
    wait_until("the slot to be lost", || {
        s.sql(INSERT);
        admin.sql("SELECT pg_switch_wal(); CHECKPOINT");
        s.slot("wal_status").unwrap() == "lost"
    });
    limit("-1");
}

fn exceed_the_topics_limit(s: &Scenario) {
    kafka::configure_topic(&s.topic("t"), "max.message.bytes", "20000");
    s.sql("INSERT INTO t (v) SELECT string_agg(md5(g::text), '') FROM generate_series(1, 2000) g");
}

fn raise_the_topics_limit(s: &Scenario, remedy: &str) -> Option<(&'static str, String)> {
    let (_, rest) = remedy.split_once("max.message.bytes to ").unwrap();
    let bytes = rest.split(|it: char| !it.is_ascii_digit()).next().unwrap();
    kafka::configure_topic(&s.topic("t"), "max.message.bytes", bytes);
    None
}

fn purge_the_binlog(s: &Scenario<Mysql>) {
    s.sql(INSERT);
    // A file is kept while the stream's connection lingers on it.
    wait_until("the binlog to be purged", || {
        s.sql("FLUSH BINARY LOGS; PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY");
        s.db.values("SHOW BINARY LOGS").len() == 1
    });
}

fn log_a_statement(s: &Scenario<Mysql>) {
    s.sql(&format!("SET binlog_format = STATEMENT; {INSERT}; SET binlog_format = ROW"));
}

#[test]
fn every_halt_code_has_a_case() {
    let read = |path: String| fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
    // A unit test holds these rows to the codes that there are.
    let manual = read("docs/troubleshooting.md".to_owned()).unwrap();
    let rows = manual.split_once("### Configuration").unwrap().1.lines();
    let codes = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
    assert_eq!(BTreeSet::from_iter(codes), CASES.iter().map(|(code, _)| *code).collect());
    for (code, case) in CASES {
        match case {
            Followed(..) | FollowedOnMysql(_) => {}
            Provoked(file) => {
                let test = read(format!("tests/{file}")).unwrap();
                assert!(test.contains(&format!("\"{code}\"")), "{file} does not provoke {code}");
            }
            Plain(file) => {
                let source = read(format!("src/{file}")).unwrap();
                let variant = format!("haltcode::{}", code.replace('-', ""));
                let mut uses = source.split(';').filter(|it| it.to_lowercase().contains(&variant));
                assert!(uses.clone().count() > 0, "{file} does not halt with {code}");
                assert!(uses.all(|it| !it.contains("`rowferry ")), "{code} has a command");
            }
        }
    }
}

/// One way to run a connector.
trait Way {
    /// Has it run, through its first backfill.
    fn begin(s: &Scenario<impl Database>) -> Self;
    /// Starts it, and gives the message of the halt that it then meets.
    fn halt(&mut self, s: &Scenario<impl Database>) -> String;
    /// Follows the remedy's commands, with the setting that it asks for, and has the connector run.
    fn recover(&mut self, s: &Scenario<impl Database>, message: &str, setting: Option<String>);
    fn stop(&mut self, s: &Scenario<impl Database>);
}

fn await_rows(s: &Scenario<impl Database>) {
    s.sql(INSERT);
    let ids = |rows: Vec<Value>| BTreeSet::from_iter(rows.iter().map(|row| row["id"].as_i64()));
    let sent = || s.records("t").iter().map(|record| record.after().clone()).collect();
    wait_until("every row", || ids(sent()) == ids(s.rows("t")));
}

fn follow_each<D: Database, W: Way>(
    mut s: Scenario<D>,
    cases: impl Iterator<Item = Steps<D>>,
    has_ended: fn(&Scenario<D>) -> bool,
) {
    let mut way = W::begin(&s);
    for (code, fault, mend) in cases {
        await_rows(&s);
        way.stop(&s);
        wait_until("the stream to end", || has_ended(&s));
        fault(&s);
        let message = way.halt(&s);
        assert!(message.contains(&format!("[{code}] ")), "{message}");
        let setting = mend(&s, &message);
        setting.iter().for_each(|(key, value)| _ = s.set(key, value));
        let (remedy, once_running) = message.split_once("then check ").unwrap_or((&message, ""));
        way.recover(&s, remedy, setting.map(|(key, value)| format!("{key}={value}")));
        commands_in(once_running).iter().for_each(|command| follow(command));
    }
    await_rows(&s);
    way.stop(&s);
}

fn follow_on_postgres<W: Way>() {
    let cases = CASES.iter().filter_map(|(code, case)| match case {
        Followed(fault, mend) => Some((*code, *fault, *mend)),
        _ => None,
    });
    let s = Scenario::on(Cluster::private(&[]), TABLES).halting();
    follow_each::<_, W>(s, cases, |s| s.slot("active").unwrap() == "f");
}

fn follow_on_mysql<W: Way>() {
    let cases = CASES.iter().filter_map(|(code, case)| match case {
        FollowedOnMysql(fault) => Some((*code, *fault, (|_, _| None) as Mend<Mysql>)),
        _ => None,
    });
    let tables = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v text);
                  CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)";
    let s = Scenario::on(Mysql::private(&[]), &format!("{tables}; {INSERT}")).without_healing();
    follow_each::<_, W>(s, cases, |_| true);
}

#[test]
fn with_run_each_remedy_works_as_printed() {
    follow_on_postgres::<Run>();
}

#[test]
fn on_a_worker_each_remedy_works_as_printed_and_nothing_else_is_needed() {
    follow_on_postgres::<Worker>();
}

#[test]
fn in_a_program_each_remedy_works_as_printed() {
    follow_on_postgres::<Program>();
}

#[test]
fn each_remedy_for_mysql_works_as_printed_in_every_way() {
    follow_on_mysql::<Run>();
    follow_on_mysql::<Worker>();
    follow_on_mysql::<Program>();
}

struct Run(Process);

impl Way for Run {
    fn begin(s: &Scenario<impl Database>) -> Self {
        Self(s.start_and_backfill())
    }

    fn halt(&mut self, s: &Scenario<impl Database>) -> String {
        let run = s.command("run", &["-X", "client.id=two words"]);
        wait_until("the halt", || !run.is_running());
        run.log().lines().last().unwrap().to_owned()
    }

    fn recover(&mut self, s: &Scenario<impl Database>, message: &str, _: Option<String>) {
        commands_in(message).iter().for_each(|command| follow(command));
        self.0 = s.start();
    }

    fn stop(&mut self, _: &Scenario<impl Database>) {
        self.0.stop();
    }
}

impl Way for Worker {
    fn begin(s: &Scenario<impl Database>) -> Self {
        let worker = Self::start(s, "");
        worker.create(s);
        worker.process.wait_for_log("backfill complete");
        worker
    }

    fn halt(&mut self, s: &Scenario<impl Database>) -> String {
        self.tell(202, "PUT", s, "/resume");
        let trace = self.await_state(s, "FAILED")["trace"].as_str().unwrap().to_owned();
        // `status` offers the same commands, also where it meets the fault itself.
        let url = format!("http://{}", self.id);
        let status = Process::rowferry(&["status", &s.name, "--worker", &url]);
        wait_until("the status", || !status.is_running());
        let shown = commands_in(&(status.output() + &status.log()));
        assert!(commands_in(&trace).iter().all(|it| shown.contains(it)), "{trace}\n{shown:?}");
        trace
    }
    fn recover(&mut self, _: &Scenario<impl Database>, message: &str, setting: Option<String>) {
        for command in commands_in(message) {
            let lacks_it = command.starts_with("rowferry restart ") && !command.contains(" --add ");
            match setting.as_ref().filter(|_| lacks_it) {
                Some(setting) => follow(&format!("{command} --set {setting}")),
                None => follow(&command),
            }
        }
    }
    fn stop(&mut self, s: &Scenario<impl Database>) {
        self.tell(204, "PUT", s, "/stop");
        self.await_state(s, "STOPPED");
    }
}

struct Program(Option<(StopHandle, JoinHandle<Result<(), Halt>>)>);

impl Program {
    fn pipeline(s: &Scenario<impl Database>) -> Pipeline {
        let config = ConnectorConfig::from_file(s.connector_file()).unwrap();
        Pipeline::new(config, KafkaConfig::new(&s.bootstrap))
    }

    fn start(pipeline: Pipeline) -> Self {
        Self(Some((pipeline.stop_handle(), thread::spawn(|| pipeline.run()))))
    }

    fn await_halt(self) -> Halt {
        let (_, running) = self.0.unwrap();
        wait_until("the halt", || running.is_finished());
        running.join().unwrap().unwrap_err()
    }
}

impl Way for Program {
    fn begin(s: &Scenario<impl Database>) -> Self {
        let program = Self::start(Self::pipeline(s));
        await_backfill(s);
        program
    }

    fn halt(&mut self, s: &Scenario<impl Database>) -> String {
        Self::start(Self::pipeline(s)).await_halt().to_string()
    }

    fn recover(&mut self, s: &Scenario<impl Database>, message: &str, _: Option<String>) {
        commands_in(message).iter().for_each(|command| follow(command));
        *self = Self::start(Self::pipeline(s));
    }

    fn stop(&mut self, _: &Scenario<impl Database>) {
        let (stop, running) = self.0.take().unwrap();
        stop.stop();
        running.join().unwrap().unwrap();
    }
}

fn await_backfill(s: &Scenario<impl Database>) {
    wait_until("both tables", || kafka::topics(&s.topic("")).len() == 2);
    await_rows(s);
}

#[test]
fn a_program_with_stores_of_its_own_is_told_what_works_for_those() {
    let s = Scenario::new(TABLES).halting();
    let stores = (MemorySnapshotStore::default(), MemoryCheckpointStore::default());
    let pipeline = || Program::pipeline(&s).at_least_once(stores.0.clone(), stores.1.clone());
    let run_for_a_row = || {
        let mut program = Program::start(pipeline());
        await_backfill(&s);
        program.stop(&s);
        wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    };
    run_for_a_row();
    drop_a_column(&s);
    follow(&commands_in(Program::start(pipeline()).await_halt().remedy())[0]);
    run_for_a_row();

    s.drop_slot();
    s.sql(INSERT);
    let halt = Program::start(pipeline()).await_halt();
    assert!(halt.remedy().contains("`Pipeline::reset_stores`"), "{halt}");
    pipeline().reset_stores().unwrap();
    run_for_a_row();
}

/// Runs it in a new shell, in another folder. A `reset` shows its steps first, and asks for `--yes`.
#[track_caller]
pub(super) fn follow(command: &str) {
    let program = Process::rowferry_command().get_program().to_owned();
    let run = |command: &str| {
        let script = format!(r#"rowferry() {{ exec "$0" "$@"; }}; {command}"#);
        let mut shell = std::process::Command::new("/bin/sh");
        Process::spawn(shell.env_clear().current_dir("/").args(["-c", &script]).arg(&program))
    };
    if command.starts_with("rowferry reset ") {
        assert!(run(command).expect_refusal("bad-config").contains("add --yes"));
        return run(&format!("{command} --yes")).expect_exit(0);
    }
    // A remedy has `check` give advice, and that then meets the fault too.
    run(command).expect_exit(command.starts_with("rowferry check ").into());
}
