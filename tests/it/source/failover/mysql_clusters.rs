//! Failover in clusters of three, under live writes. Each takes minutes, so `./dev mysql-clusters`
//! runs them, and `./dev test` does not.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::*;

const LEDGER: &str = "CREATE TABLE t (id int PRIMARY KEY, v int)";

/// Writes to the first node that takes it, for as long as `faults` runs.
fn under_writes(name: &str, ports: &[u16], faults: impl FnOnce()) {
    let (stop, stopped) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let (mut ports, mut session) = (ports.iter().cycle(), None::<Session>);
            for id in 1.. {
                if stopped.recv_timeout(Duration::from_millis(5)) != Err(RecvTimeoutError::Timeout)
                {
                    break;
                }
                let write = format!("INSERT INTO t (id) VALUES ({id}), (-{id})");
                if session.as_ref().is_none_or(|session| session.try_sql(&write).is_err()) {
                    session = Session::open_mysql(*ports.next().unwrap(), name).ok();
                }
            }
        });
        faults();
        drop(stop);
    });
}

fn await_more_rows(s: &Scenario<Mysql>, run: &Process) {
    let count = s.records("t").len();
    run.wait_until("more rows", || s.records("t").len() > count + 100);
}

fn assert_exact(s: &Scenario<Mysql>, run: &Process) {
    s.catch_up(run);
    assert_ledger(&s.records("t"), &s.rows("t"));
    assert_whole_transactions(&s.records("t"));
    output_of(s, "verify", &[], 0);
}

fn join_group(member: &Mysql, ports: &[u16], is_first: bool) {
    let seeds = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}"))).join(",");
    let session = member.connect("mysql");
    // Over the server's own port, as the other way listens on every address.
    session.sql(&format!(
        "SET GLOBAL group_replication_group_name = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa', GLOBAL group_replication_communication_stack = MYSQL,
           GLOBAL group_replication_local_address = '127.0.0.1:{}', GLOBAL group_replication_group_seeds = '{seeds}',
           GLOBAL group_replication_member_expel_timeout = 0, GLOBAL group_replication_bootstrap_group = {is_first};
         CHANGE REPLICATION SOURCE TO SOURCE_USER = 'root' FOR CHANNEL 'group_replication_recovery';
         START GROUP_REPLICATION; SET GLOBAL group_replication_bootstrap_group = OFF",
        member.port
    ));
    let state = "SELECT member_state = 'ONLINE' FROM performance_schema.replication_group_members WHERE member_id = @@server_uuid";
    wait_until("the member to be online", || session.holds(state));
}

#[test]
#[ignore = "./dev mysql-clusters runs it"]
fn group_replication_loses_its_primary_twice() {
    let options = [
        "--plugin-load-add=group_replication.so",
        "--group-replication-start-on-boot=OFF",
        "--report-host=127.0.0.1",
        "--binlog-row-metadata=MINIMAL",
    ];
    let mut others = Vec::from_iter((0..3).map(|_| Mysql::of(Build::WithGtids, &options)));
    let ports = Vec::from_iter(others.iter().map(|member| member.port));
    others.iter().enumerate().for_each(|(index, member)| join_group(member, &ports, index == 0));
    let mut s = Scenario::on(others.remove(0), LEDGER);
    list_hosts(&mut s, &ports);
    let run = s.start_and_backfill();
    under_writes(&s.name.clone(), &ports, || {
        for round in 0..2 {
            await_more_rows(&s, &run);
            s.sql(&format!("ALTER TABLE t COMMENT '{round}', MODIFY v int FIRST"));
            s.cluster.kill();
            let is_primary =
                |member: &Mysql| member.connect("mysql").holds("SELECT NOT @@read_only");
            let elected = wait_for("an election", || others.iter().position(is_primary));
            let mut old = move_to(&mut s, others.remove(elected));
            await_more_rows(&s, &run);
            // It comes back outside the group, writable and stale.
            old.start();
            await_more_rows(&s, &run);
            old.connect("mysql").sql("SET GLOBAL super_read_only = ON");
            join_group(&old, &ports, false);
            others.push(old);
        }
    });
    assert_exact(&s, &run);
}

/// Each node starts as a cluster of its own, of one id. So it can join the first without a copy.
fn galera(shares_gtids: bool, folder: &Path) -> Vec<Mysql> {
    const CLUSTER: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
    let peers = [0; 3].map(|_| launcher::free_port());
    let node = |index: usize| {
        let known =
            Vec::from_iter(peers[..index].iter().map(|port| format!("127.0.0.1:{port}"))).join(",");
        let home = folder.join(index.to_string());
        let state = format!("version: 2.1\nuuid: {CLUSTER}\nseqno: 0\nsafe_to_bootstrap: 1\n");
        std::fs::create_dir(&home).unwrap();
        std::fs::write(home.join("grastate.dat"), state).unwrap();
        let options = [
            format!("--wsrep-data-home-dir={}", home.display()),
            format!("--wsrep-start-position={CLUSTER}:0"),
            format!("--wsrep-provider={}", variable("TEST_GALERA")),
            "--wsrep-cluster-address=gcomm://".to_owned(),
            format!(
                "--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{};ist.recv_addr=127.0.0.1:{};gcache.size=8M",
                peers[index],
                launcher::free_port()
            ),
            format!("--wsrep-gtid-mode={}", u8::from(shares_gtids)),
        ];
        let fixed = "--wsrep-on --wsrep-node-address=127.0.0.1 --wsrep-gtid-domain-id=5 --server-id=1 \
                     --log-slave-updates --innodb-autoinc-lock-mode=2";
        let node = Mysql::of(
            Build::Mariadb,
            &Vec::from_iter(fixed.split(' ').chain(options.iter().map(String::as_str))),
        );
        let session = node.connect("mysql");
        let await_ready =
            || wait_until("the node to be ready", || session.try_sql("SELECT * FROM db").is_ok());
        await_ready();
        match index {
            // It has to be ahead of those that join it.
            0 => session.sql(&"DROP DATABASE IF EXISTS none;".repeat(5)),
            _ => session.sql(&format!("SET GLOBAL wsrep_cluster_address = 'gcomm://{known}'")),
        }
        let size = format!(
            "SELECT variable_value = {} FROM information_schema.global_status WHERE variable_name = 'wsrep_cluster_size'",
            index + 1
        );
        wait_until("the node to join", || session.holds(&size));
        await_ready();
        node
    };
    (0..3).map(node).collect()
}

#[test]
#[ignore = "./dev mysql-clusters runs it"]
fn galera_loses_the_node_that_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut others = galera(true, folder.path());
    let ports = Vec::from_iter(others.iter().map(|node| node.port));
    let mut s = Scenario::on(others.remove(0), LEDGER);
    list_hosts(&mut s, &ports);
    let run = s.start_and_backfill();
    under_writes(&s.name.clone(), &ports, || {
        await_more_rows(&s, &run);
        let is_read = |node: &Mysql| {
            !node
                .connect("mysql")
                .values(
                    "SELECT 1 FROM information_schema.processlist WHERE command = 'Binlog Dump'",
                )
                .is_empty()
        };
        let mut read = match others.iter().position(is_read) {
            Some(index) => others.remove(index),
            None => move_to(&mut s, others.remove(0)),
        };
        read.kill();
        run.wait_for_log("going on from server");
        await_more_rows(&s, &run);
    });
    assert_exact(&s, &run);
}

#[test]
#[ignore = "./dev mysql-clusters runs it"]
fn galera_without_shared_gtids_is_not_followed_to_another_node() {
    let folder = tempfile::tempdir().unwrap();
    let mut others = galera(false, folder.path());
    let mut s = Scenario::on(others.remove(0), LEDGER);
    // This numbers the node's later transactions otherwise than its peers do.
    others[0].connect("mysql").sql("SET wsrep_on = OFF; CREATE DATABASE local");
    deliver(&s, "INSERT INTO t (id) VALUES (1)");
    s.sql("INSERT INTO t (id) VALUES (2)");
    s.point_at(Server::Mysql, others[0].port);
    assert!(s.spawn().expect_halt("source-changed").contains("wsrep_gtid_mode"));
    assert_eq!(ids(&s), [1]);
}
