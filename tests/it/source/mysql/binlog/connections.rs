//! Connections: TLS, passwords, and the ways in which they break.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use super::*;

fn with_certificate(authority: &Authority, host: &str) -> Scenario<Mysql> {
    let Certificate { path, key_path, .. } = &authority.issue("server", &[host]);
    let options = [("ca", &authority.path), ("cert", path), ("key", key_path)]
        .map(|(name, path)| format!("--ssl-{name}={path}"));
    private(&options.each_ref().map(String::as_str), TABLE)
}

fn assert_streams(s: &Scenario<Mysql>) {
    let run = s.start();
    s.sql("INSERT INTO t SELECT COUNT(*) FROM t");
    s.catch_up(&run);
    s.assert_topic_equals_table("t");
    run.stop();
}

#[test]
fn tls_is_as_strict_as_its_mode() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let mut s = with_certificate(&authority, "localhost");
    s.sql(&format!("ALTER USER {} REQUIRE SSL", s.name));
    assert_streams(&s);
    s.set("database.ssl.mode", "disabled").spawn().expect_refusal("auth-failed");

    s.set("database.ssl.mode", "verify_ca").set("database.ssl.truststore", &stranger.path);
    assert!(s.spawn().expect_refusal("auth-failed").contains("is not trusted ("));
    s.set("database.ssl.truststore", authority.truststore(Store::Pkcs12));
    s.set("database.ssl.truststore.password", "wrong").spawn().expect_refusal("bad-config");
    assert_streams(s.set("database.ssl.truststore.password", STORE_PASSWORD));

    let run = s.set("database.ssl.mode", "verify_identity").spawn();
    assert!(run.expect_refusal("auth-failed").contains("issued for another host"));
    s.sql(&format!("ALTER USER {} REQUIRE SUBJECT '/CN=connector'", s.name));
    s.set("database.hostname", "localhost").spawn().expect_refusal("auth-failed");
    s.set("database.ssl.keystore.password", STORE_PASSWORD);
    s.set("database.ssl.keystore", stranger.issue("connector", &[]).keystore(Store::Pkcs12));
    s.spawn().expect_refusal("auth-failed");
    s.set("database.ssl.keystore", authority.issue("connector", &[]).keystore(Store::Pkcs12));
    assert_streams(&s);
}

#[test]
fn a_password_that_the_server_has_not_cached_works_with_tls_and_without() {
    let mut s = private(&["--loose-mysql-native-password=ON"], TABLE);
    let (session, port) = (s.connect(), s.cluster.port);
    let router = Proxy::routing(move |_| {
        let _ = session.try_sql("FLUSH NO_WRITE_TO_BINLOG PRIVILEGES");
        port
    });
    s.point_at(Server::Mysql, router.port());
    assert_streams(s.set("database.ssl.mode", "required"));

    s.sql("SET GLOBAL tls_version = ''; ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR");
    assert!(s.spawn().expect_refusal("bad-config").contains("does not offer TLS"));
    assert_streams(s.set("database.ssl.mode", "preferred"));

    // MySQL 9 has dropped the older method.
    if s.db.value("SELECT @@version").starts_with("8.") {
        let password = s.setting("database.password").unwrap();
        s.sql(&format!(
            "ALTER USER {} IDENTIFIED WITH mysql_native_password BY '{password}'",
            s.name
        ));
        assert_streams(&s);
    }
}

#[test]
fn whichever_connection_reaches_another_server_is_noticed() {
    let authority = Authority::new();
    let mut s = with_certificate(&authority, "localhost");
    let replica = s.cluster.replica();
    s.set("database.ssl.truststore", &authority.path).set("snapshot.mode", "no_data");
    s.start().stop();
    let (right, wrong) = (s.cluster.port, replica.port);
    for (mode, code) in [("required", "[servers-differ]"), ("verify_ca", "[auth-failed]")] {
        s.set("database.ssl.mode", mode);
        // The stream's connection is the last that a start makes.
        for strayed in 1.. {
            let router = Proxy::routing(move |index| if index == strayed { wrong } else { right });
            s.point_at(Server::Mysql, router.port());
            let run = s.spawn();
            run.wait_until("a start or a halt", || {
                run.log().contains("streaming") || run.log().contains(code)
            });
            if run.log().contains("streaming") {
                let on_replica = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
                assert!(strayed > 2 && replica.connect("mysql").values(on_replica).is_empty());
                break;
            }
        }
    }
}

#[test]
fn no_number_of_disconnects_halts_and_a_silent_socket_is_given_up() {
    let mut s = Scenario::mysql(TABLE);
    s.set("state.max.retries", 0).set("connect.keep.alive.interval.ms", 3000);
    let proxy = s.proxy(Server::Mysql);
    let run = s.start_and_backfill();
    let mut ended = Vec::new();
    for id in 1..=6 {
        let is_new = |thread: &String| !ended.contains(thread);
        let thread = run.wait_for("a stream", || dump_threads(&s).into_iter().find(is_new));
        let kind = if id % 2 == 0 { "QUERY" } else { "CONNECTION" };
        // It may have gone by itself.
        let _ = s.db.try_sql(&format!("KILL {kind} {thread}"));
        s.sql(&format!("INSERT INTO t VALUES ({id})"));
        ended.push(thread);
    }
    s.catch_up(&run);

    let mut silenced = None;
    proxy.when(Verdict::Drop, move |message| {
        matches!(message.kind, Kind::Binlog(_))
            && *silenced.get_or_insert(message.connection) == message.connection
    });
    s.sql("INSERT INTO t VALUES (7)");
    s.catch_up(&run);
    assert!(run.log().contains("gone silent"));
    assert_eq!(ids(&s), Vec::from_iter(1..=7));
}

#[test]
fn an_idle_server_sends_heartbeats_and_may_come_back_with_its_binlog_off_for_a_while() {
    let mut s = private(&[], TABLE);
    s.set("state.max.retries", 100).set("connect.keep.alive.interval.ms", 3000);
    let proxy = s.proxy(Server::Mysql);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    proxy.when(Verdict::Hold, |message| message.kind == HEARTBEAT);
    run.wait_until("a heartbeat", || proxy.intercepted() > 0);
    proxy.resume();

    s.cluster.crash();
    s.cluster.options = vec!["--skip-log-bin".to_owned()];
    s.cluster.start();
    run.wait_for_log("log_bin=OFF");
    s.cluster.crash();
    s.cluster.options.clear();
    s.cluster.start();
    s.connect().sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ids(&s), [1, 2]);
}

#[test]
fn a_stalled_kafka_holds_the_stream_up_without_ending_it() {
    let mut s =
        private(&["--net-write-timeout=1"], "CREATE TABLE t (id int PRIMARY KEY, pad mediumtext)");
    s.set("column.truncate.to.1.chars", ".*pad");
    let kafka = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    // The topic has to exist first: giving up on its creation would end the stream.
    s.sql("INSERT INTO t VALUES (0, '')");
    s.catch_up(&run);
    let stream = run.wait_for("the stream", || dump_threads(&s).pop());
    kafka.hang();
    let is_blocked = format!(
        "SELECT COUNT(*) FROM information_schema.processlist WHERE id = {stream} AND state LIKE 'Sending to%'"
    );
    let mut count = 0;
    while count < 60 || !s.db.holds(&is_blocked) {
        count += 1;
        assert!(count < 200, "the stream is read without a bound");
        s.sql(&format!("INSERT INTO t VALUES ({count}, REPEAT('x', 1000000))"));
    }
    // Longer than the server waits for an ordinary client.
    s.sql("DO SLEEP(3)");
    assert_eq!(dump_threads(&s), [stream]);
    kafka.resume();
    s.catch_up(&run);
    assert_eq!(ids(&s), Vec::from_iter(0..=count));
}

#[test]
fn stray_bytes_in_a_handshake_are_a_broken_connection() {
    let mut s = Scenario::mysql(TABLE);
    s.set("database.ssl.mode", "required").start_and_backfill().stop();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (right, garbling) = (s.cluster.port, listener.local_addr().unwrap().port());
    let garbler = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let (mut server, mut bytes) =
            (TcpStream::connect((Ipv4Addr::LOCALHOST, right)).unwrap(), [0; 4096]);
        let greeting = server.read(&mut bytes).unwrap();
        client.write_all(&bytes[..greeting]).unwrap();
        // The request for TLS, and the first byte of the handshake.
        client.read_exact(&mut bytes[..37]).unwrap();
        client.write_all(&[b'x'; 64]).unwrap();
        let _ = client.read_to_end(&mut Vec::new());
    });
    let router = Proxy::routing(move |index| if index == 1 { garbling } else { right });
    s.point_at(Server::Mysql, router.port());

    assert_streams(&s);
    garbler.join().unwrap();
}
