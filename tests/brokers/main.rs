//! Black-box tests on three brokers, which die, freeze and forget.
//!
//! They take turns on one cluster, so `./dev brokers` runs them, and `./dev test` does not.

mod cluster;
#[allow(unused, reason = "tests/it uses the rest")]
#[path = "../it/harness/mod.rs"]
mod harness;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use cluster::{Brokers, leader_of};
use harness::*;
use serde_json::Value;

/// The leader of each is a coordinator.
const TRANSACTIONS: &str = "__transaction_state";
const GROUPS: &str = "__consumer_offsets";

type Case = (&'static str, fn(&mut Brokers));

macro_rules! cases {
    ($($case:ident,)+) => { &[$((stringify!($case), $case)),+] };
}

const CASES: &[Case] = cases![
    topics_are_replicated_unless_the_user_says_otherwise,
    an_instance_whose_ids_have_expired_goes_on_unless_it_has_been_replaced,
    five_hundred_new_topics_keep_their_large_first_rows,
    each_leader_and_the_coordinator_may_die_under_load,
    a_leader_may_freeze_under_load,
    too_few_replicas_hold_rows_back_until_there_are_enough,
    a_worker_outlives_its_coordinator_and_its_config_topics_leader,
];

fn main() -> ExitCode {
    let filters: Vec<_> = std::env::args().skip(1).collect();
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let cases: Vec<_> = CASES.iter().filter(|(name, _)| is_wanted(name)).collect();
    assert!(!cases.is_empty(), "no case has such a name");
    let mut brokers = Brokers::start();
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("TEST_KAFKA", brokers.bootstrap()) };
    let mut outcome = ExitCode::SUCCESS;
    for (name, case) in cases {
        brokers.heal();
        let started = Instant::now();
        let has_passed = catch_unwind(AssertUnwindSafe(|| case(&mut brokers))).is_ok();
        let verdict = if has_passed { "ok" } else { "FAILED" };
        println!("{name} ... {verdict} in {:.0?}", started.elapsed());
        if !has_passed {
            outcome = ExitCode::FAILURE;
        }
    }
    outcome
}

fn ledger() -> Scenario {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)");
    s.set("topic.creation.default.replication.factor", 3);
    s.set("topic.creation.default.min.insync.replicas", 2);
    s
}

fn keep_writing(s: &Scenario) -> Writer {
    Writer::start(s.connect(), |n| format!("INSERT INTO t VALUES ({n}), (-{n})"))
}

/// Waits until what is written from now on has arrived, and says how long that took.
#[track_caller]
fn await_progress(s: &Scenario, run: &Process, fault: &str) {
    let started = Instant::now();
    s.sql("INSERT INTO t SELECT greatest(max(id), 1000000000) + 1 FROM t");
    s.catch_up(run);
    println!("  rows flow {:.1?} after {fault}", started.elapsed());
}

#[track_caller]
fn assert_exactly_once(s: &Scenario, run: &Process) {
    s.catch_up(run);
    let records = s.records("t");
    assert_ledger(&records, &s.rows("t"));
    assert_whole_transactions(&records);
}

fn topics_are_replicated_unless_the_user_says_otherwise(_: &mut Brokers) {
    let mut s = ledger();
    s.unset("topic.creation.default.replication.factor");
    s.unset("topic.creation.default.min.insync.replicas");
    s.start_and_backfill().stop();
    for topic in [s.topic("t"), s.state_topic(), format!("rowferry.{}.signals", s.name)] {
        assert_eq!(kafka::leadership(&topic).unwrap().1, 3);
        assert_eq!(kafka::topic_setting(&topic, "min.insync.replicas"), "2");
    }
    s.set("topic.creation.default.replication.factor", 1);
    s.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    s.start_and_backfill().stop();
    assert_eq!(kafka::leadership(&s.topic("u")).unwrap().1, 1);
    kafka::configure_topic(&s.state_topic(), "cleanup.policy", "compact");
    let run = s.start();
    run.wait_for_log(&format!("topic {} has a single replica", s.topic("u")));
    run.wait_for_log(&format!("topic {} has min.insync.replicas=1", s.state_topic()));
}

fn an_instance_whose_ids_have_expired_goes_on_unless_it_has_been_replaced(brokers: &mut Brokers) {
    let mut s = ledger();
    // A transaction that is open at a freeze has to end before its id can expire.
    s.set("producer.override.transaction.timeout.ms", 10_000);
    let (topic, id) = (s.topic("t"), s.state_topic());
    let first = s.start_and_backfill();
    assert!(brokers.knows_a_producer_of(&topic) && brokers.knows_transactional_id(&id));
    // Its checkpoints keep the transactional id alive, but not the producer id in a quiet topic.
    first.wait_until("the producer id to expire", || !brokers.knows_a_producer_of(&topic));
    await_progress(&s, &first, "the producer id expired");

    first.signal(libc::SIGSTOP);
    wait_until("the transactional id to expire", || !brokers.knows_transactional_id(&id));
    first.signal(libc::SIGCONT);
    await_progress(&s, &first, "the transactional id expired");

    // The fence is forgotten with the id, so only the stored owner still shuts the first out.
    first.signal(libc::SIGSTOP);
    let second = s.start();
    await_progress(&s, &second, "a second instance started");
    second.stop();
    wait_until("the transactional id to expire", || !brokers.knows_transactional_id(&id));
    first.signal(libc::SIGCONT);
    first.expect_halt("fenced");
    assert_exactly_once(&s, &s.start());
}

fn five_hundred_new_topics_keep_their_large_first_rows(_: &mut Brokers) {
    let tables: Vec<_> = (0..500).map(|n| format!("t{n}")).collect();
    let create = |table| format!("CREATE TABLE {table} (id int PRIMARY KEY, v text);");
    let s = Scenario::new(&tables.iter().map(create).collect::<String>());
    let run = s.start_and_backfill();
    for (table, size) in tables.iter().zip([1_000_000, 300_000, 120_000].into_iter().cycle()) {
        s.sql(&format!(
            "INSERT INTO {table} SELECT g, repeat('x', {size}) FROM generate_series(1, 12) g"
        ));
        if size == 120_000 {
            s.catch_up(&run);
        }
    }
    s.catch_up(&run);
    let is_short = |table: &&String| kafka::read_bytes(&s.topic(table)).len() != 12;
    assert_eq!(tables.iter().filter(is_short).collect::<Vec<_>>(), Vec::<&String>::new());
}

fn each_leader_and_the_coordinator_may_die_under_load(brokers: &mut Brokers) {
    let s = ledger();
    let mut run = s.start_and_backfill();
    let writer = keep_writing(&s);
    let topics = [TRANSACTIONS.to_owned(), s.topic("t"), s.state_topic()];
    for topic in &topics {
        brokers.heal();
        topics.iter().for_each(|topic| _ = leader_of(topic));
        brokers.kill(leader_of(topic));
        // The state is then read from a leader that has only just become one.
        if *topic == s.state_topic() {
            run.kill();
            run = s.spawn();
        }
        await_progress(&s, &run, &format!("the leader of {topic} died"));
        // A broker that stays away must not cost each commit its producer.
        let retries = || run.log().matches("; retrying in").count();
        run.wait_until("twenty commits with no fault", || {
            let before = retries();
            (0..20).for_each(|_| s.catch_up(&run));
            retries() == before
        });
    }
    writer.finish();
    assert_exactly_once(&s, &run);
}

fn a_leader_may_freeze_under_load(brokers: &mut Brokers) {
    let s = ledger();
    let run = s.start_and_backfill();
    let writer = keep_writing(&s);
    let topics = [s.state_topic(), TRANSACTIONS.to_owned()];
    for topic in &topics {
        topics.iter().chain([&s.topic("t")]).for_each(|topic| _ = leader_of(topic));
        brokers.freeze(leader_of(topic));
        await_progress(&s, &run, &format!("the leader of {topic} froze"));
        // It wakes with old requests to answer, and believes that it still leads.
        brokers.heal();
        await_progress(&s, &run, "it thawed");
    }
    // No request has had to wait for its own timeout.
    assert!(!run.log().contains("no progress for 30 s"));
    writer.finish();
    assert_exactly_once(&s, &run);
}

fn too_few_replicas_hold_rows_back_until_there_are_enough(brokers: &mut Brokers) {
    let mut s = ledger();
    s.set("topic.creation.default.min.insync.replicas", 3);
    let run = s.start_and_backfill();
    let topic = s.topic("t");
    [TRANSACTIONS, &s.state_topic()].into_iter().for_each(|topic| _ = leader_of(topic));
    brokers.kill(leader_of(&topic) % 3 + 1);
    wait_until("a replica to drop out", || matches!(kafka::leadership(&topic), Some((_, 3, 2))));
    let warnings = || run.log().matches("to store records: no progress").count();
    let before = warnings();
    s.sql("INSERT INTO t VALUES (1), (2)");
    let position = s.position();
    run.wait_until("two warnings", || warnings() >= before + 2);
    assert!(!s.slot_has_reached(&position));
    brokers.heal();
    await_progress(&s, &run, "the replica returned");
    assert_exactly_once(&s, &run);
}

fn a_worker_outlives_its_coordinator_and_its_config_topics_leader(brokers: &mut Brokers) {
    let s = ledger();
    let settings = format!(
        "bootstrap.servers={}\ngroup.id={}\nlisteners=http://127.0.0.1:0",
        s.bootstrap, s.name
    );
    let worker = Process::rowferry(&["worker", &s.file(&settings), &s.connector_file()]);
    let ready = worker.wait_for_log("worker is ready");
    let address = ready.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap();
    worker.wait_for_log("backfill complete");
    let writer = keep_writing(&s);
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let mut config: Value = serde_json::from_slice(&fs::read(s.connector_file()).unwrap()).unwrap();
    let topics = [GROUPS.to_owned(), format!("rowferry.{}.configs", s.name)];
    for topic in &topics {
        brokers.heal();
        topics.iter().chain([&s.topic("t"), &s.state_topic()]).for_each(|it| _ = leader_of(it));
        brokers.kill(leader_of(topic));
        let starts = || worker.log().matches("streaming from").count();
        let before = starts();
        config["config"]["_note"] = topic.as_str().into();
        worker.wait_until("an edit to be taken", || {
            let request = agent.put(format!("http://{address}/connectors/{}/config", s.name));
            request.content_type("application/json").send(config["config"].to_string()).is_ok()
        });
        worker.wait_until("the connector to start with it", || starts() > before);
        await_progress(&s, &worker, &format!("an edit, with the leader of {topic} dead"));
        worker
            .wait_until("health", || agent.get(format!("http://{address}/health")).call().is_ok());
    }
    writer.finish();
    assert_exactly_once(&s, &worker);
}
