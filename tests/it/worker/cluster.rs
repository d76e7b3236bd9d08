//! Several workers in one group.

use std::thread;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::{Worker, ask, config_topic, definition, ledger, path};
use crate::harness::{
    Scenario, Server, Verdict, Writer, assert_whole_transactions, kafka, variable, wait_until,
};

/// The least that a broker allows by default.
const SHORT_SESSION: &str = "session.timeout.ms=6000";

fn start_workers<const N: usize>(s: &Scenario, lines: &str) -> [Worker; N] {
    let workers = [(); N].map(|()| Worker::spawn(s, lines, &[])).map(Worker::ready);
    workers.iter().for_each(|worker| await_members(worker, N));
    workers
}

#[track_caller]
fn await_members(worker: &Worker, count: usize) {
    let members = || worker.get("/workers").as_array().unwrap().len();
    worker.process.wait_until("the group to settle", || members() == count);
}

/// Waits until `witness` sees the connector run on one of `candidates`, and gives its index.
#[track_caller]
fn await_owner(witness: &Worker, s: &Scenario, candidates: &[Worker]) -> usize {
    witness.process.wait_for("an owner", || {
        let task = witness.await_state(s, "RUNNING");
        candidates.iter().position(|worker| task["worker_id"] == worker.id)
    })
}

fn keep_writing(s: &Scenario) -> Writer {
    Writer::start(s.connect(), |n| format!("INSERT INTO ledger VALUES ({n}), (-{n})"))
}

#[test]
fn every_change_arrives_once_though_the_owner_is_suspended_and_then_killed() {
    let s = ledger();
    let mut workers = Vec::from(start_workers::<3>(&s, SHORT_SESSION));
    workers[0].create(&s);
    let zombie = workers.remove(await_owner(&workers[1], &s, &workers));
    let writer = keep_writing(&s);
    s.catch_up(&zombie.process);

    zombie.process.signal(libc::SIGSTOP);
    let owner = await_owner(&workers[0], &s, &workers);
    s.catch_up(&workers[owner].process);
    // With no one else to move the slot, any move would be the zombie's.
    workers[0].tell(202, "PUT", &s, "/pause");
    workers[0].await_state(&s, "PAUSED");
    workers[0].process.wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    let confirmed = s.slot("confirmed_flush_lsn");
    zombie.process.signal(libc::SIGCONT);
    zombie.process.wait_for_log("has left this worker");
    assert_eq!(s.slot("confirmed_flush_lsn"), confirmed);
    workers[0].tell(202, "PUT", &s, "/resume");
    await_members(&zombie, 3);
    workers.push(zombie);

    let victim = workers.remove(await_owner(&workers[0], &s, &workers));
    s.catch_up(&victim.process);
    victim.process.kill();
    let owner = await_owner(&workers[0], &s, &workers);
    s.catch_up(&workers[owner].process);
    writer.finish();
    workers[owner].assert_ledger(&s);
    assert_whole_transactions(&s.records("ledger"));
}

#[test]
fn a_worker_that_is_cut_off_from_its_group_does_not_fence_back_and_runs_again_when_chosen() {
    let mut s = ledger();
    let proxy = s.proxy(Server::Kafka);
    // Its connectors still reach Kafka, so only their lease holds them back.
    let (own, direct) = (&s.bootstrap, variable("TEST_KAFKA"));
    let lines =
        format!("{SHORT_SESSION}\nbootstrap.servers={own}\nproducer.bootstrap.servers={direct}");
    let zombie = Worker::start(&s, &lines);
    zombie.create(&s);
    zombie.await_state(&s, "RUNNING");
    let heir = [Worker::start(&s, "")];
    let writer = keep_writing(&s);

    proxy.cut();
    await_owner(&heir[0], &s, &heir);
    zombie.process.wait_for_log("the cluster cannot be asked");
    s.catch_up(&heir[0].process);
    zombie
        .process
        .wait_until("it to be unhealthy", || zombie.ask("GET", "/health", &Value::Null).0 == 500);
    let task = &zombie.get(&path(&s, "/status"))["tasks"][0];
    assert!(task["trace"].as_str().unwrap().contains("the cluster cannot be asked"), "{task}");
    proxy.resume();
    zombie.process.wait_for_log("has left this worker");
    await_members(&heir[0], 2);
    assert_eq!((zombie.starts(&s), heir[0].starts(&s)), (1, 1));

    heir[0].process.stop();
    zombie.process.wait_until("it to run again", || zombie.starts(&s) >= 2);
    writer.finish();
    zombie.assert_ledger(&s);
}

#[test]
fn a_killed_worker_has_its_connector_back_within_its_session_and_a_live_one_is_not_replaced() {
    let (s, other) = (ledger(), ledger());
    let mut workers = Vec::from(start_workers::<2>(&s, "session.timeout.ms=900000"));
    [&s, &other].iter().for_each(|s| workers[0].create(s));
    let victim = workers.remove(await_owner(&workers[0], &s, &workers));
    let (peer, writer) = (workers.remove(0), keep_writing(&s));
    peer.await_state(&other, "RUNNING");
    let restart = |victim: Worker| {
        s.catch_up(&victim.process);
        victim.process.kill();
        let again = Worker::start(&s, &format!("listeners=http://{}", victim.id));
        again.process.wait_until("it to stream", || again.starts(&s) > 0);
        again
    };
    let again = restart(restart(victim));
    await_members(&peer, 2);

    // What a clone of its machine would store.
    let key = format!("rowferry:connector:{}", s.name);
    let stored = kafka::read_text(&config_topic(&s)).into_iter().rfind(|it| it.key == key);
    let stored = stored.unwrap().value;
    let replaced = json!({"version": 1, "instances": [stored["worker"]["instance"]]}).to_string();
    kafka::produce(&config_topic(&s), b"rowferry:replaced:workers", replaced.as_bytes());
    again.process.wait_for_log("took this one for dead");
    peer.process.wait_until("it to count again", || {
        peer.get("/workers").as_array().unwrap().iter().any(|it| it["worker_id"] == again.id)
    });
    writer.finish();
    again.assert_ledger(&s);
    assert_whole_transactions(&s.records("ledger"));
    again.process.stop();
}

/// Does what an instance does when it starts, and no more.
fn fence(s: &Scenario, token: &str) {
    let (topic, patience) = (s.state_topic(), Duration::from_secs(120));
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", variable("TEST_KAFKA")).set("transactional.id", &topic);
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(patience).unwrap();
    producer.begin_transaction().unwrap();
    let owner = json!({"version": 1, "token": token}).to_string();
    producer.send(BaseRecord::to(&topic).key("owner").payload(&owner)).unwrap();
    producer.commit_transaction(patience).unwrap();
}

#[test]
fn the_owner_fences_back_after_a_zombies_late_fence_but_not_after_a_strangers() {
    let s = ledger();
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    fence(&s, &format!("late@{}", json!([s.name, s.name])));
    s.sql("INSERT INTO ledger VALUES (1)");
    w.process.wait_until("a second start", || w.starts(&s) == 2);
    w.assert_ledger(&s);

    fence(&s, &format!("late@{}", json!(["another group", s.name])));
    s.sql("INSERT INTO ledger VALUES (2)");
    assert!(w.await_state(&s, "FAILED")["trace"].as_str().unwrap().starts_with("[fenced]"));
    w.tell(202, "POST", &s, "/restart?includeTasks=true&onlyFailed=true");
    w.assert_ledger(&s);
}

#[test]
fn a_zombie_that_was_to_start_afresh_does_not_drop_its_successors_slot() {
    let mut s = ledger();
    s.start().stop();
    let (direct, proxy) = (s.cluster.port, s.proxy(Server::Postgres));
    proxy.when(Verdict::Hold, |message| message.contains("pg_drop_replication_slot"));
    let zombie = s.command("reset", &["--yes"]);
    zombie.wait_until("it to be about to drop the slot", || proxy.intercepted() > 0);
    s.point_at(Server::Postgres, direct);
    s.start().stop();
    wait_until("the slot to be free", || s.slot("active").unwrap() == "f");
    proxy.resume();
    zombie.wait_for_log("retrying");
    assert!(s.slot("slot_name").is_some());
}

#[test]
fn a_worker_that_joins_or_leaves_disturbs_only_the_connector_that_moves() {
    let scenarios = [ledger(), ledger(), ledger()];
    let mut workers = Vec::from(start_workers::<2>(&scenarios[0], ""));
    for (s, worker) in scenarios.iter().zip(workers.iter().cycle()) {
        worker.create(s);
    }
    let owners = |workers: &[Worker]| {
        let mut owners = scenarios.each_ref().map(|s| await_owner(&workers[0], s, workers));
        owners.sort_unstable();
        owners
    };
    let starts = |workers: &[Worker]| -> usize {
        scenarios.iter().flat_map(|s| workers.iter().map(move |it| it.starts(s))).sum()
    };
    assert!([[0, 0, 1], [0, 1, 1]].contains(&owners(&workers)));

    workers.push(Worker::start(&scenarios[0], ""));
    workers[0].process.wait_until("an even spread", || owners(&workers) == [0, 1, 2]);
    // A task is RUNNING a moment before its start is logged.
    workers[2].process.wait_until("the start to be logged", || starts(&workers) >= 4);
    assert_eq!(starts(&workers), 4);

    let leaver = workers.remove(0);
    let before = starts(&workers);
    leaver.process.stop();
    owners(&workers);
    for s in &scenarios {
        s.sql("INSERT INTO ledger VALUES (1)");
        workers[1].assert_ledger(s);
    }
    assert_eq!(starts(&workers), before + 1);
}

#[test]
fn requests_to_different_workers_take_effect_one_after_another() {
    let s = ledger();
    let workers = start_workers::<3>(&s, "");
    let addresses = workers.each_ref().map(|worker| worker.id.as_str());
    let at_once = |method: &str, path: &str, body: &(dyn Fn(usize) -> Value + Sync)| {
        let mut statuses = thread::scope(|scope| {
            let send = |n: usize| ask(addresses[n], method, path, &body(n).to_string()).0;
            [0, 1, 2].map(|n| scope.spawn(move || send(n))).map(|thread| thread.join().unwrap())
        });
        statuses.sort_unstable();
        statuses
    };
    let mut stopped = definition(&s);
    stopped["initial_state"] = json!("STOPPED");
    assert_eq!(at_once("POST", "/connectors", &|_| stopped.clone()), [201, 409, 409]);
    let route = path(&s, "/config");
    assert_eq!(at_once("PATCH", &route, &|n| json!({format!("_note{n}"): "kept"})), [200; 3]);
    for worker in &workers {
        let config = worker.get(&route);
        assert!((0..3).all(|n| config[format!("_note{n}")] == "kept"), "{config}");
    }
}
