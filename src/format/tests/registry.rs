//! Against the real registry, and against a stand-in for the faults that it cannot be made to have.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use super::*;
use crate::config::{RegistryApi, RegistryConfig};
use crate::format::{Decoder, OfflineSchemas, Registry, Schemas};

/// A registered schema that has no rules.
const PLAIN: &str = r#"{"schema": "\"int\""}"#;

fn real_url() -> String {
    std::env::var("TEST_REGISTRY").expect("TEST_REGISTRY is not set; run ./dev test")
}

fn registry_at(url: &str) -> Registry {
    Registry::new(&RegistryConfig::at(url, &Default::default()), &Default::default())
}

/// A topic prefix of the test's own, and its turn: the registry fails concurrent registrations.
fn take_turn() -> (String, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (format!("p{}", uuid::Uuid::new_v4().simple()), turn)
}

fn avro_encoder(url: &str, prefix: &str, more: &[(&str, &str)]) -> Encoder {
    let settings = [
        ("topic.prefix", prefix),
        ("key.converter", "AvroConverter"),
        ("key.converter.schema.registry.url", url),
        ("value.converter", "AvroConverter"),
        ("value.converter.schema.registry.url", url),
    ];
    encoder_for(&config(&[&settings, more].concat()))
}

fn schema_id(bytes: Option<&[u8]>) -> u32 {
    let &[0, a, b, c, d, ..] = bytes.unwrap() else { panic!("not Confluent's wire format") };
    u32::from_be_bytes([a, b, c, d])
}

fn read_head(stream: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
    head
}

/// Gives these answers, one to a request, and then the requests' heads. It also plays a proxy.
fn scripted(answers: &'static [(u16, &'static str)]) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let mut heads = String::new();
        for (status, body) in answers {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut head = read_head(&mut stream);
            if head.starts_with("CONNECT") {
                stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                head += &read_head(&mut stream);
            }
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            stream
                .read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())])
                .unwrap();
            heads += &head;
            // Status 0 hangs up.
            if *status > 0 {
                let wait = body.strip_prefix("after ").map(|it| format!("retry-after: {it}\r\n"));
                let wait = wait.unwrap_or_default();
                let answer = format!(
                    "HTTP/1.1 {status} X\r\nconnection: close\r\n{wait}content-length: {}\r\n\r\n{body}",
                    body.len()
                );
                stream.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        }
        heads
    });
    (url, server)
}

#[test]
fn records_are_readable_by_the_ids_that_they_carry() {
    let sink =
        [("notification.enabled.channels", "sink"), ("notification.sink.topic.name", "done")];
    let (prefix, _turn) = take_turn();
    let mut encoder = avro_encoder(&real_url(), &prefix, &sink);
    encoder.check_registry().unwrap();
    let mut columns = Vec::new();
    types::for_each_captured_case(|settings, column, text, _| {
        let column =
            Column { name: format!("c{}", columns.len()), default: Some(text.into()), ..column };
        columns.extend(
            settings.is_empty().then_some(Column { nullable: columns.len() % 2 == 0, ..column }),
        );
    });
    let texts = columns.iter().filter_map(|column| column.default.as_deref());
    let rows = insert(&["1"].into_iter().chain(texts).collect::<Vec<_>>());
    let mut records = encode(&mut encoder, &table(columns), &rows).unwrap();
    encoder
        .encode_notice(
            &Notice { reason: Reason::Initial, step: NoticeStep::Completed },
            &mut records,
        )
        .unwrap();
    assert_eq!(records.len(), 2);
    for bytes in records.iter().flat_map(|record| [record.key, record.value]) {
        let text =
            registry_at(&real_url()).schema(SchemaId::split(bytes.unwrap()).unwrap().0).unwrap();
        avro::read(&bytes.unwrap()[5..], &apache_avro::Schema::parse_str(&text).unwrap());
    }
}

#[test]
fn keys_keep_the_id_of_an_equivalent_schema_and_no_other() {
    let (prefix, _turn) = take_turn();
    let key_id = |table| {
        let records = encode(&mut avro_encoder(&real_url(), &prefix, &[]), table, &insert(&["1"]));
        schema_id(first(&records.unwrap()).key)
    };
    let plain = table([]);
    let serial = changed(&plain, |table| table.columns[0].default = Some("0".into()));
    let wider = changed(&plain, |table| table.columns[0].kind.name = "int8".into());
    let id = key_id(&serial);
    assert_eq!(key_id(&plain), id);
    assert_ne!(key_id(&wider), id);
}

#[test]
fn additions_pass_a_backward_check_and_a_refusal_names_the_field() {
    let (prefix, _turn) = take_turn();
    let mut encoder = avro_encoder(&real_url(), &prefix, &[]);
    let mut columns = vec![required("v", "int4", -1)];
    encode(&mut encoder, &table(columns.clone()), &insert(&["1", "1"])).unwrap();
    ureq::put(format!("{}/config/{prefix}.public.t-value", real_url()))
        .content_type("application/json")
        .send(r#"{"compatibility": "BACKWARD"}"#)
        .unwrap();
    let mut values = vec!["1", "1"];
    for (kind, text) in
        [("int4", "0"), ("numeric", "0"), ("_text", "{}"), ("_int4", "{1}"), ("bytea", "\\x")]
    {
        columns.push(Column {
            default: (kind == "int4").then(|| text.into()),
            ..nullable(kind, kind, -1)
        });
        values.push(text);
        encode(&mut encoder, &table(columns.clone()), &insert(&values)).unwrap();
    }
    columns[0] = required("v", "text", -1);
    let halt = halt(encode(&mut encoder, &table(columns), &insert(&values)));
    assert_eq!(halt.code(), HaltCode::RegistryRefused);
    assert!(halt.cause().ends_with(".public.t-value: after.v has another type"), "{halt}");
}

#[test]
fn without_auto_registration_the_schema_must_be_under_its_subject() {
    let (prefix, _turn) = take_turn();
    let strategy = (
        "value.converter.value.subject.name.strategy",
        "io.confluent.kafka.serializers.subject.RecordNameStrategy",
    );
    let manual = [strategy, ("value.converter.auto.register.schemas", "false")];
    let run =
        |more| encode(&mut avro_encoder(&real_url(), &prefix, more), &table([]), &insert(&["1"]));
    assert!(halt(run(&manual)).cause().ends_with(&format!("subject {prefix}.public.t.Envelope")));
    let registered = run(&manual[..1]).unwrap();
    assert_eq!(schema_id(first(&run(&manual).unwrap()).value), schema_id(first(&registered).value));
}

#[test]
fn a_url_with_the_wrong_path_is_a_configuration_error() {
    let url = real_url();
    for wrong in [url.split("/apis").next().unwrap(), &format!("{url}/subjects/x")] {
        assert_eq!(
            halt(avro_encoder(wrong, "p", &[]).check_registry()).code(),
            HaltCode::BadConfig
        );
    }
}

#[test]
fn answers_are_classified_by_status_and_never_quoted() {
    const ANSWERS: &[(u16, &str)] = &[
        (0, ""),
        (429, "after 60"),
        (503, "canary"),
        (500, "canary"),
        (401, "canary"),
        (200, "canary"),
    ];
    let (url, server) = scripted(ANSWERS);
    let encoder = avro_encoder(&url.replace("//", "//me:canary%21@"), "p", &[]);
    for expected in
        ["unreachable", "unreachable", "unreachable", "passing", "auth-failed", "bad-config"]
    {
        let fault = encoder.check_registry().unwrap_err();
        assert!(fault.to_string().contains(&url) && !format!("{fault:?}").contains("canary"));
        let kind = match fault {
            Fault::Unreachable(_) => "unreachable",
            Fault::Retriable(_) => "passing",
            fault => halt::<()>(Err(fault)).code().as_str(),
        };
        assert_eq!(kind, expected);
    }
    assert!(server.join().unwrap().contains("authorization: Basic bWU6Y2FuYXJ5IQ=="));
}

#[test]
fn an_outage_is_not_remembered_and_a_second_address_is_tried() {
    let (down, server) =
        scripted(&[(0, ""), (404, ""), (200, r#"{"id": 9}"#), (200, PLAIN), (503, "")]);
    let more = [("key.converter", "JsonConverter"), ("value.converter.bearer.auth.token", "t0")];
    let (mut encoder, table) = (avro_encoder(&down, "p", &more), table([]));
    assert!(matches!(encode(&mut encoder, &table, &insert(&["1"])), Err(Fault::Unreachable(_))));
    assert_eq!(schema_id(first(&encode(&mut encoder, &table, &insert(&["1"])).unwrap()).value), 9);
    registry_at(&format!("{down},{}", real_url())).check().unwrap();
    assert!(server.join().unwrap().contains("authorization: Bearer t0"));
}

#[test]
fn a_rate_limit_and_a_node_that_lags_are_waited_for_and_hide_no_rules() {
    const RULES: &str = r#"{"schema": "\"int\"", "ruleSet": {"domainRules": [{}]}}"#;
    let (url, server) = scripted(&[
        (429, ""),
        (404, ""),
        (429, "after 1"),
        (200, r#"{"id": 9}"#),
        (404, ""),
        (200, RULES),
    ]);
    let mut encoder = avro_encoder(&url, "p", &[("key.converter", "JsonConverter")]);
    let halt = halt(encode(&mut encoder, &table([]), &insert(&["1"])));
    assert!(halt.cause().contains("has a ruleSet"), "{halt}");
    server.join().unwrap();
}

#[test]
fn a_registry_that_has_lost_a_schema_gets_no_new_one() {
    const NONE: (u16, &str) = (404, "");
    let (url, server) =
        scripted(&[NONE, (200, r#"{"id": 9}"#), (200, PLAIN), NONE, NONE, NONE, NONE, NONE, NONE]);
    let mut encoder = avro_encoder(&url, "p", &[("key.converter", "JsonConverter")]);
    encode(&mut encoder, &table([]), &insert(&["1"])).unwrap();
    let halt =
        halt(encode(&mut encoder, &table([nullable("v", "text", -1)]), &insert(&["1", "a"])));
    assert!(halt.cause().contains("has lost schema 9"), "{halt}");
    server.join().unwrap();
}

fn apicurio_url() -> String {
    real_url().replace("ccompat/v6", "registry/v2")
}

/// Its values go through Apicurio's converter, whose options these are.
fn apicurio_config(prefix: &str, url: &str, options: &[(&str, &str)]) -> ConnectorConfig {
    let options = options.iter().copied().chain([("registry.url", url)]);
    let options =
        Vec::from_iter(options.map(|(name, it)| (format!("value.converter.apicurio.{name}"), it)));
    let own = [
        ("topic.prefix", prefix),
        ("value.converter", "io.apicurio.registry.utils.converter.AvroConverter"),
    ];
    config(&Vec::from_iter(options.iter().map(|(name, value)| (name.as_str(), *value)).chain(own)))
}

#[test]
fn a_stop_ends_the_wait_for_a_rate_limit_or_a_node_that_lags() {
    for answers in [&[(429, "after 5")][..], &[(404, ""), (200, r#"{"id": 9}"#), (404, "")]] {
        let (url, server) = scripted(answers);
        let config = config(&[
            ("value.converter", "AvroConverter"),
            ("value.converter.schema.registry.url", &url),
        ]);
        let stop = crate::runtime::StopHandle::default();
        stop.stop();
        let mut encoder = Encoder::new(&config, database(&config), &stop);
        assert!(matches!(encode(&mut encoder, &table([]), &insert(&["1"])), Err(Fault::Stopped)));
        server.join().unwrap();
    }
}

#[test]
fn one_oauth_token_serves_all_requests_which_pass_the_proxy_with_their_cluster_and_pool() {
    let (provider, issued) = scripted(&[
        (401, r#"{"error": "invalid_client", "secret": "canary"}"#),
        (200, r#"{"access_token": "t1", "expires_in": 3600}"#),
    ]);
    let (proxy, relayed) = scripted(&[(200, "[]"), (404, ""), (200, r#"{"id": 9}"#), (200, PLAIN)]);
    let more = [
        ("key.converter", "JsonConverter"),
        ("value.converter.bearer.auth.credentials.source", "OAUTHBEARER"),
        ("value.converter.bearer.auth.issuer.endpoint.url", &provider),
        ("value.converter.bearer.auth.client.id", "me"),
        ("value.converter.bearer.auth.client.secret", "canary!"),
        ("value.converter.bearer.auth.logical.cluster", "lsrc-1"),
        ("value.converter.bearer.auth.identity.pool.id", "pool-2"),
        ("value.converter.proxy.host", "127.0.0.1"),
        ("value.converter.proxy.port", proxy.rsplit(':').next().unwrap()),
    ];
    // The provider's address stands for the registry's, which only the proxy may contact.
    let mut encoder = avro_encoder(&provider, "p", &more);
    let refusal = halt(encoder.check_registry());
    assert!(refusal.code() == HaltCode::AuthFailed && !refusal.to_string().contains("canary"));
    encoder.check_registry().unwrap();
    encode(&mut encoder, &table([]), &insert(&["1"])).unwrap();
    assert!(issued.join().unwrap().contains("authorization: Basic bWU6Y2FuYXJ5IQ=="));
    let (heads, tunnel) = (relayed.join().unwrap(), provider.replace("http://", "CONNECT "));
    for part in [
        &tunnel,
        "authorization: Bearer t1",
        "target-sr-cluster: lsrc-1",
        "confluent-identity-pool-id: pool-2",
    ] {
        assert_eq!(heads.matches(part).count(), 4, "{part}: {heads}");
    }
}

#[test]
fn apicurio_takes_a_password_or_a_token_from_keycloak() {
    const FOUND: (u16, &str) = (200, r#"{"count": 0}"#);
    let (url, server) =
        scripted(&[FOUND, (200, r#"{"access_token": "t1", "expires_in": 60}"#), FOUND]);
    let basic = [("auth.username", "me"), ("auth.password", "canary!")];
    let oauth = [
        ("auth.service.url", &*url),
        ("auth.realm", "r"),
        ("auth.client.id", "a"),
        ("auth.client.secret", "b"),
    ];
    for options in [&basic[..], &oauth] {
        encoder_for(&apicurio_config("p", &url, options)).check_registry().unwrap();
    }
    let heads = server.join().unwrap();
    for part in [
        "GET /apis/registry/v2/search",
        "Basic bWU6Y2FuYXJ5IQ==",
        "POST /realms/r/protocol/openid-connect/token",
        "Bearer t1",
    ] {
        assert!(heads.contains(part), "{part}: {heads}");
    }
}

#[test]
fn each_version_of_apicurios_converter_has_its_own_defaults() {
    use IdPlacement::*;
    let (payload, header) =
        (("registry.headers.enabled", "false"), ("registry.headers.enabled", "true"));
    let long = ("registry.id-handler", "io.apicurio.registry.serde.Legacy8ByteIdHandler");
    for (version, options, placement, kind) in [
        (2, &[][..], Header(IdKind::Global), IdKind::Global),
        (2, &[("registry.as-confluent", "true")], Header(IdKind::Global), IdKind::Global),
        (2, &[payload], EightBytes, IdKind::Global),
        (3, &[], FourBytes, IdKind::Content),
        (3, &[header], Header(IdKind::Content), IdKind::Content),
        (3, &[long, ("registry.use-id", "globalId")], EightBytes, IdKind::Global),
    ] {
        let config =
            apicurio_config("p", &format!("http://127.0.0.1/apis/registry/v{version}/"), options);
        let avro = config.records.value.avro().unwrap();
        assert_eq!((avro.placement, avro.registry.api), (placement, RegistryApi::Apicurio(kind)));
        assert_eq!(avro.registry.addresses[0].url, "http://127.0.0.1/apis/registry/v2");
    }
}

#[test]
fn apicurios_rules_refuse_a_schema_beforehand_too_and_the_latest_version_must_read_the_records() {
    let (prefix, _turn) = take_turn();
    let config = |option| {
        apicurio_config(&prefix, &apicurio_url(), &[("registry.artifact.group-id", "a b"), option])
    };
    let id = |option, table: &Arc<Table>| {
        let records = encode(&mut encoder_for(&config(option)), table, &insert(&["1", "1"]))?;
        Ok(first(&records).headers[0].value.clone())
    };
    let (auto, latest) = (("registry.auto-register", "true"), ("registry.find-latest", "true"));
    let exact = ("registry.find-latest", "false");
    let (plain, text) = (table([required("v", "int4", -1)]), table([required("v", "bool", -1)]));
    assert!(halt(id(exact, &plain)).remedy().contains("apicurio.registry.auto-register=true"));
    let first_id = id(auto, &plain).unwrap();
    let second_id =
        id(auto, &changed(&plain, |it| it.columns[1].default = Some("0".into()))).unwrap();
    assert_ne!(first_id, second_id);
    assert_eq!([exact, latest].map(|it| id(it, &plain).unwrap()), [first_id, second_id]);
    assert!(halt(id(latest, &text)).cause().ends_with("after.v has another type"));

    ureq::post(format!("{}/groups/a%20b/artifacts/{prefix}.public.t-value/rules", apicurio_url()))
        .content_type("application/json")
        .send(r#"{"type": "COMPATIBILITY", "config": "BACKWARD"}"#)
        .unwrap();
    assert!(halt(id(auto, &text)).cause().contains("found the new schema incompatible"));
    let dry_run = |table: Arc<Table>| {
        let (config, schemas) = (config(auto), OfflineSchemas::default());
        Encoder::offline(&config, database(&config), &schemas).prepare(&table).unwrap();
        crate::format::DryRun::new(&config.records).id(&schemas.after(0)[0])
    };
    assert_eq!(halt(dry_run(text)).code(), HaltCode::RegistryRefused);
    assert_eq!(dry_run(table([required("v", "int8", -1)])).unwrap(), None);
}

/// The development registry is too old to hold references.
#[test]
fn a_schema_that_apicurio_holds_in_parts_is_put_together() {
    let (url, server) = scripted(&[
        (
            200,
            r#"{"type": "record", "name": "E", "namespace": "n", "fields": [{"name": "a", "type": ["null", "V"]}, {"name": "b", "type": "n.V"}]}"#,
        ),
        (200, r#"[{"name": "n.V", "groupId": null, "artifactId": "n.V", "version": "1"}]"#),
        (
            200,
            r#"{"type": "record", "name": "V", "namespace": "n", "fields": [{"name": "p", "type": "m.P"}]}"#,
        ),
        (200, r#"[{"name": "m.P", "groupId": "g", "artifactId": "m.P", "version": "2"}]"#),
        (
            200,
            r#"{"type": "record", "name": "P", "namespace": "m", "fields": [{"name": "x", "type": "int"}]}"#,
        ),
        (200, "[]"),
    ]);
    let mut decoder =
        Decoder::new(Schemas::Registry(registry_at(&format!("{url}/apis/registry/v3"))));
    let mut json = Vec::new();
    decoder.write_record(Some(&[0, 0, 0, 0, 7, 2, 2, 4][..]), &mut json).unwrap();
    assert_eq!(json, br#"{"a":{"p":{"x":1}},"b":{"p":{"x":2}}}"#);
    let heads = server.join().unwrap();
    assert!(
        heads.contains("/v2/ids/contentIds/7/references")
            && heads.contains("/groups/g/artifacts/m.P/versions/2 ")
    );
}
