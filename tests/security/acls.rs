//! The ACLs that `docs/security.md` lists are enough, and each is needed.

use std::process::Command;

use super::*;

/// The manual's ACLs for one use, as `grant.py` takes them. Every name in them is the scenario's.
pub fn listed(s: &Scenario<impl Database>, purpose: &str) -> Vec<String> {
    let (_, section) = include_str!("../../docs/security.md").split_once("### ACLs").unwrap();
    let rows = section.lines().skip_while(|line| !line.starts_with('|'));
    let mut acls = Vec::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        if cells[1].contains(&format!("`{purpose}`")) {
            let kind = cells[2].to_uppercase().replace(' ', "_");
            let name = cells[3].replace('`', "").replace("<group.id>", "<name>-workers");
            let name = name.replace("<name>", &s.name).replace("<topic.prefix>", &s.name);
            let operations = cells[4].replace("Configs", "_configs").to_uppercase();
            acls.extend(operations.split(", ").map(|it| format!("{kind}:{name}:{it}")));
        }
    }
    assert!(!acls.is_empty(), "the manual has no ACLs for {purpose}");
    acls
}

/// A new user who has just these ACLs, as the path of a file of client settings.
pub fn user_with(s: &Scenario<impl Database>, authority: &Authority, acls: &[String]) -> String {
    let name = format!("user{}", fastrand::u64(..));
    let mut grant = Command::new(variable("TEST_PYTHON"));
    grant.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/security/grant.py")]);
    Process::spawn(grant.args([&variable("TEST_KAFKA"), &name]).args(acls)).expect_exit(0);
    s.file(&format!(
        "security.protocol=SSL\nssl.truststore.location={}\nssl.keystore.location={}\n\
         ssl.keystore.password={STORE_PASSWORD}\n",
        authority.path,
        authority.issue(&name, &[]).keystore(Store::Pkcs12)
    ))
}

pub fn scenario() -> Scenario {
    let mut s = Scenario::new(TABLE);
    s.bootstrap = variable("TEST_KAFKA_MUTUAL");
    s
}

pub fn without(mut acls: Vec<String>, index: usize) -> Vec<String> {
    println!("without {}", acls.remove(index));
    acls
}

#[test]
fn the_listed_acls_serve_each_command() {
    let (authority, s) = (authority(), scenario());
    let user = |purposes: &[&str]| {
        let acls: Vec<_> = purposes.iter().flat_map(|purpose| listed(&s, purpose)).collect();
        user_with(&s, &authority, &acls)
    };
    let command = |name, user: &str, options: &[&str]| {
        s.command(name, &[&["--command-config", user], options].concat())
    };
    let runner = user(&["run"]);
    command("check", &runner, &[]).expect_exit(0);
    command("run", &runner, &[]).wait_for_log("backfill complete");
    s.sql("INSERT INTO t VALUES (2)");
    let run = command("run", &runner, &[]);
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rc");
    command("status", &runner, &[]).expect_exit(0);
    command("backfill", &runner, &["--table", "public.t"]).expect_exit(0);
    run.wait_until("the backfill", || ops(&s.records("t")) == "rcrr");

    command("verify", &runner, &[]).expect_refusal("permission-denied");
    command("verify", &user(&["run", "verify"]), &[]).expect_exit(0);
    let (topic, registry, reader) = (s.topic("t"), variable("TEST_REGISTRY"), user(&["tail"]));
    let servers = ["--bootstrap-servers", &s.bootstrap, "--schema-registry", &registry];
    for reading in [&["tail", &topic, "--exit"][..], &["replay", &topic]] {
        Process::rowferry(&[reading, &servers, &["--command-config", &reader]].concat())
            .expect_exit(0);
    }
    run.stop();

    command("retire", &runner, &["--yes"]).expect_refusal("permission-denied");
    command("retire", &user(&["run", "retire"]), &["--yes"]).expect_exit(0);
    wait_until("the state to go", || kafka::topics(&s.state_topic()).is_empty());
}

#[test]
fn a_connector_that_lacks_any_one_of_them_halts() {
    let authority = authority();
    for index in 0..listed(&scenario(), "run").len() {
        let s = scenario();
        let user = user_with(&s, &authority, &without(listed(&s, "run"), index));
        let run = s.command("run", &["--command-config", &user]);
        assert_refused(run, "permission-denied", &["docs/security.md"]);
    }
}

#[test]
fn without_read_on_its_topics_a_connector_streams_and_says_that_it_cannot_heal() {
    let (authority, s) = (authority(), scenario());
    let command = |name, acls: &[String], options: &[&str]| {
        let user = user_with(&s, &authority, acls);
        s.command(name, &[&["--command-config", &user], options].concat())
    };
    let mut acls = listed(&s, "run");
    let run = command("run", &acls, &[]);
    run.wait_for_log("backfill complete");
    s.sql("TRUNCATE t");
    run.wait_for_log("drift in table public.t");
    assert!(run.log().contains("docs/security.md"), "{}", run.log());
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rc");
    run.stop();

    acls.extend(listed(&s, "verify"));
    let run = command("run", &acls, &[]);
    command("heal", &acls, &["--table", "public.t"]).expect_exit(0);
    run.wait_for_log("table public.t equals its topic");
    assert_eq!(ops(&s.records("t")), "rcd-");
}

#[test]
fn schema_changes_are_written_once_their_topic_is_granted() {
    let (authority, mut s) = (authority(), Scenario::mysql(TABLE));
    s.bootstrap = variable("TEST_KAFKA_MUTUAL");
    let [create, write] = listed(&s, "include.schema.changes").try_into().unwrap();
    let rounds = [vec![], vec![create.clone()], vec![create, write]];
    for (id, granted) in (2..).zip(rounds) {
        let user = user_with(&s, &authority, &[listed(&s, "run"), granted].concat());
        let run = s.command("run", &["--command-config", &user]);
        run.wait_for_log("streaming");
        s.sql(&format!("ALTER TABLE t ADD c{id} int; INSERT INTO t (id) VALUES ({id})"));
        s.catch_up(&run);
        assert_eq!(run.log().contains("schema changes are not written"), id < 4, "{}", run.log());
        run.stop();
    }
    let statements = kafka::read(&s.name).into_iter().map(|record| record.value["ddl"].clone());
    assert_eq!(Vec::from_iter(statements), ["ALTER TABLE t ADD c4 int"]);
    assert!(column(&s.records("t"), "id").ends_with(&[3, 4]));
}
