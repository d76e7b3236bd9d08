//! The registry's credentials, subjects and schemas, as the converters' settings choose them.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const STRATEGIES: &str = "io.confluent.kafka.serializers.subject";

fn set_both(s: &mut Scenario, key: &str, value: &str) {
    for side in ["key", "value"] {
        s.set(&format!("{side}.converter.{}", key.replace("{side}", side)), value);
    }
}

fn subjects(s: &Scenario) -> Vec<String> {
    let all: Vec<String> = serde_json::from_value(registry_get("/subjects")).unwrap();
    let ours = all.iter().filter(|subject| subject.contains(&s.name));
    let mut ours: Vec<_> = ours.map(|subject| subject.replace(&s.topic("t"), "T")).collect();
    ours.sort();
    ours
}

/// The development registry has no accounts, so the proxy answers 401 in its place for a request
/// that lacks `authorization`. Gives the number of those that it let through.
fn demand(proxy: &Proxy, authorization: &str) -> Arc<Mutex<usize>> {
    let (header, admitted) = (format!(": {authorization}\r\n"), Arc::new(Mutex::new(0)));
    let (counted, mut is_refused) = (admitted.clone(), false);
    proxy.intercept(move |message| {
        if message.from_client && message.contains(" HTTP/1.1\r\n") {
            is_refused = !message.contains(&header);
            *counted.lock().unwrap() += usize::from(!is_refused);
        } else if is_refused && message.bytes.starts_with(b"HTTP/1.1 ") {
            message.bytes.splice(9..12, *b"401");
        }
        Verdict::Forward
    });
    admitted
}

/// `configure` is given a secret, first a wrong one and then `CANARY`.
fn assert_authenticates(authorization: &str, configure: impl Fn(&mut Scenario, &str, u16)) {
    let mut s = Scenario::new(TABLE);
    let proxy = s.proxy(Server::Registry);
    let admitted = demand(&proxy, authorization);
    configure(&mut s, &format!("wrong-{CANARY}"), proxy.port());
    s.spawn().expect_refusal("auth-failed");
    s.assert_nothing_created();

    configure(&mut s, CANARY, proxy.port());
    s.start_and_backfill().stop();
    s.assert_topic_equals_table("t");
    assert!(*admitted.lock().unwrap() > 0);
}

/// `me:` and the canary, in base64.
const BASIC: &str = "Basic bWU6Y2FuYXJ5N2YzYQ==";

#[test]
fn basic_credentials_come_from_the_user_info() {
    assert_authenticates(BASIC, |s, secret, _| {
        set_both(s, "basic.auth.credentials.source", "USER_INFO");
        set_both(s, "basic.auth.user.info", &format!("me:{secret}"));
    });
}

#[test]
fn basic_credentials_come_from_the_url() {
    assert_authenticates(BASIC, |s, secret, port| {
        let url = format!("http://me:{secret}@127.0.0.1:{port}/apis/ccompat/v6");
        set_both(s, "schema.registry.url", &url);
    });
}

#[test]
fn a_bearer_token_is_sent() {
    assert_authenticates(&format!("Bearer {CANARY}"), |s, secret, _| {
        set_both(s, "bearer.auth.credentials.source", "STATIC_TOKEN");
        set_both(s, "bearer.auth.token", secret);
    });
}

#[test]
fn subjects_are_named_by_the_strategy() {
    for (strategy, expected) in [
        ("TopicNameStrategy", ["T-key", "T-value"]),
        ("RecordNameStrategy", ["T.Envelope", "T.Key"]),
        ("TopicRecordNameStrategy", ["T-T.Envelope", "T-T.Key"]),
    ] {
        let mut s = Scenario::new(TABLE);
        set_both(&mut s, "{side}.subject.name.strategy", &format!("{STRATEGIES}.{strategy}"));
        s.start_and_backfill().stop();
        s.assert_topic_equals_table("t");
        assert_eq!(subjects(&s), expected);
    }
}

#[test]
fn without_auto_registration_only_registered_schemas_are_used() {
    let mut s = Scenario::new(TABLE);
    set_both(&mut s, "auto.register.schemas", "false");
    assert!(s.spawn().expect_halt("registry-refused").contains(&s.topic("t")));
    assert_eq!(subjects(&s), [""; 0]);

    set_both(&mut s, "auto.register.schemas", "true");
    s.start_and_backfill().stop();
    set_both(&mut s, "auto.register.schemas", "false");
    let run = s.start();
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    s.assert_topic_equals_table("t");

    s.sql("ALTER TABLE t ADD note text; INSERT INTO t VALUES (3, 'a')");
    assert!(run.expect_halt("registry-refused").contains("after.note is new"));
    assert_eq!(registry_get(&format!("/subjects/{}-value/versions", s.topic("t"))), json!([1]));
}

#[test]
fn a_default_of_an_empty_json_object_is_registered_as_it_is() {
    let s =
        Scenario::new(&format!("{TABLE}; ALTER TABLE t ADD tags jsonb NOT NULL DEFAULT '{{}}'"));
    s.start_and_backfill().stop();
    assert_eq!(s.records("t")[0].after()["tags"], "{}");
    let latest = registry_get(&format!("/subjects/{}-value/versions/latest", s.topic("t")));
    let schema: serde_json::Value = latest["schema"].as_str().unwrap().parse().unwrap();
    assert_eq!(schema["fields"][0]["type"][1]["fields"][1]["default"], "{}");
}
