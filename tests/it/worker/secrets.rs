//! Every answer in these tests is searched for the canary that each password holds.

use serde_json::json;

use super::{Worker, config_with, ledger, path};
use crate::harness::{CANARY, Server};

#[test]
fn a_masked_config_that_is_put_back_keeps_its_secrets_for_the_same_servers_only() {
    let mut s = ledger();
    s.set(&format!("column.mask.hash.SHA-256.with.salt.{CANARY}"), "public.ledger.none");
    s.set("value.converter.basic.auth.user.info", format!("user:{CANARY}"));
    s.set("schema.history.internal.kafka.url", format!("http://user:{CANARY}@127.0.0.1"));
    let w = Worker::start(&s, "");
    w.create(&s);
    w.await_state(&s, "RUNNING");
    for route in ["/connectors?expand=info&expand=status", &path(&s, ""), &path(&s, "/tasks")] {
        w.get(route);
    }
    let route = path(&s, "/config");
    let mut masked = w.get(&route);
    assert_eq!(masked["database.password"], "********");
    let validate = "/connector-plugins/PostgresConnector/config/validate";
    assert_eq!(w.expect(200, "PUT", validate, masked.clone())["error_count"], 0);
    masked["tombstones.on.delete"] = json!("false");
    assert_eq!(w.expect(200, "PUT", &route, masked.clone())["config"], masked);
    w.process.wait_until("a second start", || w.starts(&s) == 2);

    let elsewhere = s.proxy(Server::Postgres).port();
    masked["database.port"] = json!(elsewhere);
    for (method, body) in [("PUT", masked.clone()), ("PATCH", json!({"database.port": elsewhere}))]
    {
        let message = w.refusal(400, method, &route, body);
        assert!(message.contains("database.password must be given again"), "{message}");
    }
    masked["name"] = json!("copy");
    assert!(w.refusal(400, "PUT", "/connectors/copy/config", masked).contains("is masked"));
}

#[test]
fn a_reference_is_stored_as_it_is_and_reaches_only_an_allowed_file() {
    let s = ledger();
    let [allowed, other] = [(); 2].map(|()| s.file(&format!("key=password-{CANARY}")));
    let w = Worker::start(
        &s,
        &format!(
            "config.providers=file
             config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
             config.providers.file.param.allowed.paths={allowed}"
        ),
    );
    let (route, reference) = (path(&s, "/config"), format!("${{file:{allowed}:key}}"));
    for (key, value, cause) in [
        ("database.password", format!("${{file:{other}:key}}"), "allowed.paths"),
        ("database.password", "${env:PATH}".to_owned(), "config.providers"),
        ("database.port", reference.clone(), "database.port must be"),
        ("database.dbname", reference.clone(), "database.hostname cannot be used"),
    ] {
        let message = w.refusal(400, "PUT", &route, config_with(&s, key, &value));
        assert!(message.contains(cause), "{message}");
    }
    w.expect(201, "PUT", &route, config_with(&s, "database.password", &reference));
    w.await_state(&s, "RUNNING");
    assert_eq!(w.get(&route)["database.password"], reference);

    std::fs::remove_file(allowed).unwrap();
    w.tell(204, "POST", &s, "/restart");
    let failed = w.await_state(&s, "FAILED");
    assert!(failed["trace"].as_str().unwrap().starts_with("[bad-config]"), "{failed}");
}

#[test]
fn a_worker_that_does_not_mask_returns_the_config_as_it_was_sent() {
    let s = ledger();
    let password = s.file(&format!("key=password-{CANARY}"));
    let w = Worker::start(
        &s,
        &format!(
            "rest.mask.secrets=false
             config.providers=file
             config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
             config.providers.file.param.allowed.paths={password}"
        ),
    );
    let mut sent = config_with(&s, "name", &s.name);
    // The test's client refuses an answer with the canary, so that one goes by a reference.
    sent["database.password"] = json!(format!("${{file:{password}:key}}"));
    sent["value.converter.basic.auth.user.info"] = json!("user:shown");
    let created = json!({"name": s.name, "config": sent, "initial_state": "STOPPED"});
    assert_eq!(w.expect(201, "POST", "/connectors", created)["config"], sent);
    assert_eq!(
        [w.get(&path(&s, "/config")), w.get(&path(&s, ""))["config"].take()],
        [sent.clone(), sent]
    );
}
