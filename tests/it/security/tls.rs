//! `database.sslmode`, on the query connections and on the replication connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Whether the connector's connections are encrypted, for each kind of them.
fn encrypted(s: &Scenario) -> Vec<String> {
    s.cluster.connect("postgres").values(&format!(
        "SELECT DISTINCT backend_type || ' ' || ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
         WHERE usename = '{}' ORDER BY 1",
        s.name
    ))
}

#[test]
fn verified_and_bound_connections_carry_a_backlog_and_outlast_a_pause() {
    let authority = Authority::new();
    let mut s = verifying(&authority);
    s.set("database.channelBinding", "require");
    assert!(checked(&s).contains("with TLSv1.3, and its certificate and host name are verified"));
    s.start_and_backfill().kill();
    s.sql("INSERT INTO t SELECT g, 'row ' || g FROM generate_series(2, 10000) g");
    s.sql("INSERT INTO t SELECT 0, string_agg(md5(g::text), '') FROM generate_series(1, 20000) g");

    let run = s.start();
    s.catch_up(&run);
    assert_eq!(encrypted(&s), ["client backend true", "walsender true"]);
    let reader = s.slot("active_pid");
    run.signal(libc::SIGSTOP);
    s.sql("INSERT INTO t VALUES (-1)");
    run.signal(libc::SIGCONT);
    s.catch_up(&run);
    assert_eq!(s.slot("active_pid"), reader);
    assert_ledger(&s.records("t"), &s.rows("t"));
}

#[test]
fn a_wrong_authority_or_host_name_is_refused_as_far_as_the_mode_checks_it() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let mut s = verifying(&authority);
    s.set("database.hostname", "localhost");
    assert_refused(&s, "auth-failed", &["localhost", "issued for another host"]);
    s.set("database.sslmode", "verify-ca");
    assert!(checked(&s).contains("verified, though not its host"));

    s.set("database.hostname", "127.0.0.1").set("database.sslrootcert", &stranger.path);
    for mode in ["verify-ca", "verify-full"] {
        s.set("database.sslmode", mode);
        assert_refused(&s, "auth-failed", &["is not trusted", "in database.sslrootcert"]);
    }
    s.set("database.sslmode", "require");
    let report = checked(&s);
    assert!(report.contains("is not verified") && report.contains("is checked only under"));

    s.set("database.sslmode", "verify-full").set("database.sslrootcert", "/nowhere/root.crt");
    assert_refused(&s, "bad-config", &["database.sslrootcert names a file that cannot be read"]);
    s.unset("database.sslrootcert");
    assert_refused(&s, "auth-failed", &["is not trusted"]);
    s.set("database.sslmode", "verify-ca");
    assert_refused(&s, "bad-config", &["database.sslrootcert is required"]);
    s.assert_nothing_created();
}

#[test]
fn of_several_hosts_each_is_verified_under_its_own_name() {
    let authority = Authority::new();
    let mut s = verifying(&authority);
    s.set("database.hostname", "localhost,127.0.0.1");
    assert!(checked(&s).contains("issued for another host"));
    s.start_and_backfill().stop();
    s.assert_topic_equals_table("t");

    let _down = s.closed_proxy(Server::Postgres);
    s.set("database.hostname", format!("127.0.0.1,localhost:{}", s.cluster.port));
    assert!(s.spawn().wait_for_log("no host is the primary").contains("issued for another host"));
}

#[test]
fn the_weak_modes_take_what_the_server_allows_and_the_others_insist() {
    let mut s = Scenario::on(tls_cluster(&Authority::new()), TABLE);
    s.set("database.sslmode", "disable");
    assert_refused(&s, "auth-failed", &["no encryption", "database.sslmode"]);
    for mode in ["allow", "prefer"] {
        s.set("database.sslmode", mode);
        assert!(checked(&s).contains("database is encrypted"), "{mode}");
    }

    join(&s, "plain_only");
    for mode in ["disable", "allow", "prefer"] {
        s.set("database.sslmode", mode);
        assert!(checked(&s).contains("database is not encrypted"), "{mode}");
    }
    s.set("database.sslmode", "require");
    assert_refused(&s, "auth-failed", &["pg_hba.conf rejects"]);

    join(&s, "unasked");
    checked(&s);
    s.set("database.channelBinding", "require");
    assert_refused(&s, "auth-failed", &["did not bind the login"]);
}

#[test]
fn an_impostor_is_found_out_on_whichever_connection_it_gets() {
    let authority = Authority::new();
    let mut s = verifying(&authority);
    let (untrusted, plain) = (tls_cluster(&Authority::new()), Cluster::shared());
    for (impostor, expected) in [(&untrusted, "is not trusted"), (&plain, "does not offer TLS")] {
        let diverted = (0..).take_while(|&turn| {
            let has_diverted = Arc::new(AtomicBool::new(false));
            let (flag, right, wrong) = (has_diverted.clone(), s.cluster.port, impostor.port);
            let router = Proxy::routing(move |index| {
                flag.fetch_or(index == turn, Ordering::SeqCst);
                if index == turn { wrong } else { right }
            });
            s.point_at(Server::Postgres, router.port());
            let check = s.command("check", &[]);
            wait_until("the check to end", || !check.is_running());
            let has_diverted = has_diverted.load(Ordering::SeqCst);
            assert_eq!(check.output().contains(expected), has_diverted, "{}", check.output());
            has_diverted
        });
        // The replication connection comes after two for queries.
        assert!(diverted.count() >= 3);
    }
}
