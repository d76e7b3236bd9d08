//! Several hosts in `database.hostname`, and several servers behind one.

use super::*;

#[test]
fn every_command_finds_the_primary_behind_silent_dead_and_standby_hosts() {
    let mut s = Scenario::on(Cluster::private(&[]), &format!("{TABLE}; INSERT INTO t VALUES (1)"));
    let standby = s.cluster.standby();
    let (silent, dead) = (s.proxy(Server::Postgres), s.closed_proxy(Server::Postgres));
    silent.hang();
    let ports = [silent.port(), dead.port(), standby.port, s.cluster.port];
    list_hosts(&mut s, &ports);

    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ids(&s), [1, 2]);
    assert_eq!(status(&s)["slot"]["exists"], true);
    output_of(&s, "verify", &[], 0);
    assert!(output_of(&s, "check", &[], 0).contains("halts after a promotion"));

    drop(silent);
    s.cluster.crash();
    let line = run.wait_for_log("no host is the primary");
    assert!(line.contains(&format!("{} is read-only", standby.port)), "{line}");
    s.cluster.start();
    s.connect().sql("INSERT INTO t VALUES (3)");
    run.wait_until("the third row", || ids(&s) == [1, 2, 3]);

    let up = [standby.port, s.cluster.port];
    list_hosts(&mut s, &up);
    s.set("database.password", "wrong").spawn().expect_refusal("auth-failed");
}

#[test]
fn a_connection_that_reaches_the_standby_at_the_same_address_is_noticed() {
    let mut s = Scenario::on(Cluster::private(&[]), TABLE);
    s.set("snapshot.mode", "no_data").set("state.max.retries", 0).start().stop();
    let standby = s.cluster.standby();
    let (right, wrong) = (s.cluster.port, standby.port);
    // The replication connection, and one for queries.
    for strayed in [1, 2] {
        let router = Proxy::routing(move |index| if index == strayed { wrong } else { right });
        s.point_at(Server::Postgres, router.port());
        s.spawn().expect_halt("servers-differ");
    }
}

#[test]
fn a_replaced_primary_is_neither_followed_nor_believed_while_its_successor_is_away() {
    let mut s = Scenario::on(Cluster::private(&["full_page_writes = on"]), TABLE);
    let successor = s.cluster.standby();
    let follower = successor.standby();
    let away = s.closed_proxy(Server::Postgres);
    let old = s.cluster.port;
    list_hosts(&mut s, &[old, away.port(), follower.port]);
    let run = s.start_and_backfill();
    successor.promote();
    run.wait_for_log("follows a primary that has replaced");
    run.wait_for_log(&format!("{old} has been replaced"));
    s.sql("INSERT INTO t VALUES (1)");

    s.cluster.connect("postgres").sql(&format!("ALTER ROLE {} PASSWORD 'older'", s.name));
    run.kill();
    list_hosts(&mut s, &[old, away.port()]);
    let run = s.spawn();
    assert!(run.wait_for_log("no host is the primary").contains("authentication failed"));
    assert!(run.is_running() && ids(&s).is_empty());
}
