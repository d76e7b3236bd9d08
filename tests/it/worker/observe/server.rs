//! Whom the HTTP server lets in, and what it refuses.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::ssl::{SslConnectorBuilder, SslFiletype, SslVersion};
use socket2::{Domain, Socket, Type};

use super::*;

/// A connector that only retries, which is all that the server needs.
fn idle() -> (Scenario, Proxy) {
    let mut s = Scenario::new("");
    let proxy = s.closed_proxy(Server::Postgres);
    (s, proxy)
}

fn basic(pair: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair))
}

#[test]
fn errors_have_connects_form_and_the_page_a_strict_policy() {
    let (s, _proxy) = idle();
    let served = Served::start(&s, "");
    assert_eq!(served.ask("GET /nothing", "").expect_error(404), "HTTP 404 Not Found");
    let answer = served.ask("DELETE /metrics", "");
    assert_eq!(answer.expect_error(405), "HTTP 405 Method Not Allowed");
    assert!(answer.headers.contains("allow: get"));

    let browser = "Accept: text/html,application/xhtml+xml\r\n";
    assert!(served.ask("GET /", browser).headers.contains("location: ui/"));
    let page = served.ask("GET /ui/", browser);
    assert!(page.body.contains("<title>rowferry</title>"));
    assert!(page.headers.contains("policy: default-src 'none'; script-src 'self';"));
    assert!(page.headers.contains("nosniff") && !page.headers.contains("unsafe"));
}

#[test]
fn with_a_file_of_users_every_path_needs_a_password() {
    let (s, _proxy) = idle();
    let users = s.file(&format!("ada={CANARY}\nbo=other:{CANARY}"));
    let served = Served::start(&s, &format!("rest.basic.auth.file={users}"));
    for wrong in [String::new(), basic("ada:"), basic(&format!("bo:{CANARY}")), basic("")] {
        for path in ["GET /metrics", "GET /health", "GET /ui/overview", "PUT /nothing"] {
            let answer = served.ask(path, &wrong);
            answer.expect_error(401);
            assert!(answer.headers.contains("www-authenticate: basic"));
        }
    }
    for right in [format!("ada:{CANARY}"), format!("bo:other:{CANARY}")] {
        assert_eq!(served.ask("GET /metrics", &basic(&right)).status, 200);
    }
}

#[test]
fn a_monitoring_listener_gives_anyone_probes_and_metrics_and_nothing_else() {
    let (s, _proxy) = idle();
    let users = s.file(&format!("ada={CANARY}"));
    let settings = format!("rest.basic.auth.file={users}\nmonitoring.listeners=http://127.0.0.1:0");
    let mut served = Served::start(&s, &settings);
    served.ask("GET /metrics", "").expect_error(401);
    let line = served.run.wait_for_log("serving probes and metrics on");
    served.address = line.rsplit('/').next().unwrap().to_owned();
    let host = "Host: rowferry.shop.svc\r\n";
    assert!(served.ask("GET /metrics", host).body.contains("rowferry_connector_state{"));
    assert_eq!(served.ask("GET /live", host).status, 200);
    let health = served.ask("GET /health", host);
    assert_eq!((health.status, health.body.as_str()), (503, r#"{"ready":false}"#));
    for path in ["GET /ui/overview", "GET /ui/", "GET /metrics/../ui/overview"] {
        served.ask(path, &basic(&format!("ada:{CANARY}"))).expect_error(404);
    }
}

#[test]
fn other_sites_can_neither_write_nor_rebind_their_name_to_us() {
    let (s, _proxy) = idle();
    let served = Served::start(&s, "rest.allowed.hosts=Ferry.test");
    let own_origin = format!("Origin: http://{}\r\n", served.address);
    // 405 is the router's answer, so that request came through.
    for (headers, status) in [
        ("", 405),
        (&own_origin, 405),
        ("Sec-Fetch-Site: same-origin\r\nOrigin: https://proxy.test\r\n", 405),
        ("Sec-Fetch-Site: cross-site\r\n", 403),
        ("Sec-Fetch-Site: same-site\r\n", 403),
        ("Origin: http://127.0.0.1:1\r\n", 403),
        ("Origin: null\r\n", 403),
    ] {
        assert_eq!(served.ask("POST /metrics", headers).status, status, "{headers}");
    }
    assert_eq!(served.ask("GET /metrics", "Sec-Fetch-Site: cross-site\r\n").status, 200);
    for host in ["localhost:1", "[::1]:1", "ferry.test."] {
        assert_eq!(served.ask("GET /metrics", &format!("Host: {host}\r\n")).status, 200, "{host}");
    }
    for host in ["other.test", "127.0.0.1.other.test:1", "localhost.other.test"] {
        let answer = served.ask("GET /metrics", &format!("Host: {host}\r\n"));
        assert!(answer.expect_error(403).contains("rest.allowed.hosts"));
    }
}

#[test]
fn a_body_over_a_mebibyte_gets_413_however_it_is_sent() {
    let (s, _proxy) = idle();
    let served = Served::start(&s, "");
    for (bytes, status) in [(1 << 20, 405), ((1 << 20) + 1, 413), (8 << 20, 413)] {
        let body = "x".repeat(bytes);
        let whole = served.request("POST /metrics", &format!("Content-Length: {bytes}\r\n"));
        let chunked = served.request("POST /metrics", "Transfer-Encoding: chunked\r\n");
        for request in [whole + &body, format!("{chunked}{bytes:x}\r\n{body}\r\n0\r\n\r\n")] {
            exchange(served.connect(), &request).unwrap().expect_error(status);
        }
    }
}

#[test]
fn a_client_that_is_slow_at_any_step_is_dropped() {
    let (s, _proxy) = idle();
    let served = Served::start(&s, "rest.request.timeout.ms=2000");
    let (silent, mut halfway) = (served.connect(), served.connect());
    halfway.write_all(b"GET /health HTTP/1.1\r\nHost: 1").unwrap();
    let unfinished = served.request("POST /metrics", "Content-Length: 2\r\n") + "x";
    exchange(served.connect(), &unfinished).unwrap().expect_error(408);
    for mut stream in [silent, halfway] {
        stream.read_to_end(&mut Vec::new()).expect("the server to close the connection");
    }

    let mut deaf = served.connect();
    let requests = "GET /ui/page.css HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(200);
    let error =
        served.run.wait_for("the server to hang up", || deaf.write(requests.as_bytes()).err());
    assert_ne!(error.kind(), ErrorKind::WouldBlock);
}

#[test]
fn one_client_cannot_hold_every_connection_nor_keep_one_that_was_refused() {
    let (s, _proxy) = idle();
    let served = Served::start(&s, "rest.request.timeout.ms=600000");
    let kept_alive = "GET /metrics HTTP/1.1\r\nHost: other.test\r\n\r\n";
    exchange(served.connect(), kept_alive).expect("an answer, and then the end").expect_error(403);

    let _silent: Vec<_> = (0..260).map(|_| served.connect()).collect();
    let other = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    other.bind(&SocketAddr::from(([127, 0, 0, 2], 0)).into()).unwrap();
    other.connect(&served.address.parse::<SocketAddr>().unwrap().into()).unwrap();
    other.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(exchange(other, &served.request("GET /metrics", "")).unwrap().status, 200);
}

#[test]
fn https_checks_clients_and_versions_as_it_is_told() {
    let ((s, _proxy), authority, stranger) = (idle(), Authority::new(), Authority::new());
    let settings = format!(
        "listeners=https://127.0.0.1:0
         rest.request.timeout.ms=5000
         listeners.https.ssl.keystore.location={}
         listeners.https.ssl.keystore.password={STORE_PASSWORD}
         listeners.https.ssl.truststore.location={}
         listeners.https.ssl.client.auth=required
         listeners.https.ssl.enabled.protocols=TLSv1.3",
        authority.issue("server", &["localhost"]).keystore(Store::Pkcs12),
        authority.path,
    );
    let served = Served::start(&s, &settings);
    let (mut silent, request) = (served.connect(), served.request("GET /metrics", ""));
    let status = |client: SslConnectorBuilder| {
        let stream = client.build().connect("localhost", served.connect()).ok()?;
        Some(exchange(stream, &request)?.status)
    };
    let client_of = |issuer: &Authority| {
        let (mut client, certificate) =
            (authority.connector(), issuer.issue("client", &["client"]));
        client.set_certificate_chain_file(&certificate.path).unwrap();
        client.set_private_key_file(&certificate.key_path, SslFiletype::PEM).unwrap();
        client
    };
    assert_eq!(status(client_of(&authority)), Some(200));
    assert_eq!(status(client_of(&stranger)), None);
    assert_eq!(status(authority.connector()), None);
    let mut older = client_of(&authority);
    older.set_max_proto_version(Some(SslVersion::TLS1_2)).unwrap();
    assert_eq!(status(older), None);
    assert!(exchange(served.connect(), &request).is_none());
    silent.read_to_end(&mut Vec::new()).expect("the server to give the handshake up");
}

#[test]
fn settings_that_would_leave_the_server_open_are_refused() {
    let (s, _proxy) = idle();
    // The port is taken, so whatever gets past the checks still listens nowhere.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let everywhere = format!("listeners=http://:{}\n", taken.local_addr().unwrap().port());
    let users = |lines: &str| format!("rest.basic.auth.file={}", s.file(lines));
    let basic_auth =
        "org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";
    for (settings, words) in [
        (everywhere.clone(), "open to anyone"),
        (format!("{everywhere}rest.allow.unauthenticated=true"), "cannot listen on"),
        (everywhere + &users("a=b"), "cannot listen on"),
        (users(""), "has no user"),
        (users("a="), "no password"),
        (users(CANARY), "line 1 is not key=value"),
        (format!("rest.extension.classes={basic_auth}"), "rest.basic.auth.file is required"),
        ("rest.extension.classes=com.example.Guard".to_owned(), "cannot run here"),
        ("rest.basic.auth.fil=x".to_owned(), "is not a setting"),
        ("listeners=https://127.0.0.1:0".to_owned(), "keystore.location is required"),
        ("listeners.https.ssl.client.auth=required".to_owned(), "has no https listener"),
        ("listeners=8083".to_owned(), "must list http://HOST:PORT"),
    ] {
        let message = spawn(&s, &settings).expect_refusal("bad-config");
        assert!(message.contains(words), "{message}");
    }
}
