//! A subject whose schema has rules, such as field encryption, gets no record.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};
use ureq::http::Request;

use super::secrets::{assert_no_secret, await_row};
use crate::commands::output_of;
use crate::harness::*;

/// The development registry has no rules, so this stands in front of it, and adds one to each
/// schema that it gives in answer to a path that ends as `has_rules` says. Gives its port.
fn registry_with_rules(has_rules: fn(&str) -> bool) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = relay(&it, has_rules)));
    port
}

/// `None` if the client has gone.
fn relay(mut client: &TcpStream, has_rules: fn(&str) -> bool) -> Option<()> {
    let mut input = BufReader::new(client);
    let head: Vec<_> =
        input.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.iter().find_map(length).unwrap_or(0)];
    input.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ');
    let (method, path) = (words.next()?, words.next()?);

    let registry = variable("TEST_REGISTRY");
    let host = registry.split('/').nth(2).unwrap();
    let request = Request::builder().method(method).uri(format!("http://{host}{path}"));
    let request = request.header("Content-Type", "application/json").body(body).unwrap();
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
    let mut response = agent.new_agent().run(request).unwrap();
    let mut answer: Value = response.body_mut().read_to_string().unwrap().parse().unwrap();
    if answer.get("schema").is_some() && has_rules(path) {
        let rule = json!({"name": "pii", "kind": "TRANSFORM", "type": "ENCRYPT", "tags": ["PII"]});
        answer["ruleSet"] = json!({"domainRules": [rule]});
    }
    let (status, answer) = (response.status(), answer.to_string());
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}", answer.len());
    write!(client, "{head}\r\n\r\n{answer}").ok()
}

fn scenario() -> Scenario {
    Scenario::new("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, '')")
}

#[test]
fn a_subject_that_has_gained_rules_gets_no_further_record() {
    let mut s = scenario();
    s.start_and_backfill().stop();
    s.sql(&format!("INSERT INTO t VALUES (2, '{CANARY}')"));
    s.point_at(Server::Registry, registry_with_rules(|path| path.contains("-value/versions/")));
    let subject = s.topic("t") + "-value";
    for message in [output_of(&s, "check", &[], 1), s.spawn().expect_halt("registry-refused")] {
        assert!(message.contains(&subject) && message.contains("ruleSet"), "{message}");
    }
    assert_no_secret(&s);

    s.point_at(Server::Registry, registry_with_rules(|_| false));
    await_row(&s, &s.start(), "t", 2);
}

#[test]
fn a_schema_that_is_given_rules_as_it_is_registered_gets_no_record() {
    let mut s = scenario();
    s.point_at(Server::Registry, registry_with_rules(|path| path.contains("/schemas/ids/")));
    assert!(s.spawn().expect_halt("registry-refused").contains("ruleSet"));
    assert_eq!(s.records("t"), []);
}

#[test]
fn settings_that_ask_for_rules_are_refused() {
    let mut s = scenario();
    for (key, value) in [
        ("value.converter.rule.executors", "encrypt"),
        ("key.converter.rule.executors._default_.param.secret", CANARY),
        ("value.converter.use.latest.with.metadata", "major=1"),
    ] {
        s.set(key, value);
        s.command("check", &[]).expect_exit(2);
        assert!(s.spawn().expect_refusal("bad-config").contains(key));
        s.unset(key);
    }
    s.assert_nothing_created();
}
