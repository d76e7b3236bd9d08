mod limits;
mod record_options;
pub(crate) mod reference;

use super::connector::declared;
use super::*;
use crate::model::TableName;

const MINIMAL: [(&str, &str); 5] = [
    ("name", "shop"),
    ("topic.prefix", "shop"),
    ("database.hostname", "db"),
    ("database.user", "ferry"),
    ("database.dbname", "shop"),
];

impl ConnectorConfig {
    /// The least that is valid, with `settings` laid over it.
    pub(crate) fn minimal_with(settings: &[(&str, &str)]) -> Result<Self, ConfigError> {
        let all: std::collections::BTreeMap<_, _> =
            MINIMAL.iter().chain(settings).copied().collect();
        Self::from_settings(all)
    }
}

fn accepted(settings: &[(&str, &str)]) -> ConnectorConfig {
    ConnectorConfig::minimal_with(settings).unwrap()
}

fn from_bytes(name: &str, bytes: &[u8]) -> Result<ConnectorConfig, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    ConnectorConfig::from_file(folder.path().join(name))
}

#[test]
fn defaults_are_debeziums() {
    let config = accepted(&[]);
    let postgres = config.database.postgres().unwrap();
    assert_eq!((postgres.hosts[0].port, &*postgres.slot), (5432, "debezium"));
    assert_eq!(postgres.publications, ["dbz_publication"]);
    assert_eq!(config.state_topic, "rowferry.shop.state");
    assert_eq!(config.signals.topic, "rowferry.shop.signals");
    assert_eq!(
        (&config.signals.debezium_topic, config.backfill.rows_per_second_max),
        (&None, None)
    );
    assert!(matches!(config.records.value, Converter::Json { schemas: true, .. }));
    assert!(config.records.tombstones && config.warnings().is_empty());
}

#[test]
fn every_declared_setting_is_read() {
    for setting in declared::ALL.iter() {
        for name in [setting.name].iter().chain(setting.aliases) {
            for key in SIDES.map(|side| name.replace("{side}", side)) {
                let mysql = [("connector.class", "MySqlConnector"), ("database.server.id", "1")];
                let is_read = |others: &[(&str, &str)]| {
                    // A former name yields to the present one.
                    let settings = [others, &[(setting.name, ""), (&key, "\0")]].concat();
                    ConnectorConfig::minimal_with(&settings).is_err()
                };
                assert!(is_read(&[]) || is_read(&mysql), "{key}");
            }
        }
    }
}

#[test]
fn a_setting_of_the_other_database_and_the_schema_history_have_no_effect() {
    let mysql = [("connector.class", "MySqlConnector"), ("database.server.id", "1")];
    for (class, key) in [
        (&[][..], "database.server.id"),
        (&mysql, "slot.name"),
        (&mysql, "schema.history.internal.kafka.topic"),
        (&[], "include.schema.changes"),
    ] {
        let warnings = accepted(&[class, &[(key, "true")]].concat()).warnings().join("\n");
        assert!(warnings.contains(&format!("{key} has no effect")), "{warnings}");
    }
}

#[test]
fn all_errors_are_listed_at_once_with_the_likely_misspelling() {
    let settings = [("name", "x"), ("database.hostnme", "db"), ("database.port", "70000")];
    let text = ConnectorConfig::from_settings(settings).unwrap_err().to_string();
    for part in [
        "5 errors",
        "topic.prefix is required",
        "database.port must be a whole number from 1 to 65535",
        "database.hostnme is not a setting; did you mean database.hostname?",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn what_would_change_or_leak_data_if_ignored_is_refused_by_name() {
    for setting @ (key, _) in [
        ("transforms", "unwrap"),
        ("column.mask.with.eight.chars", "public.users.card"),
        ("Column.Exclude.List", "public.users.card"),
        ("Table.Include.List", "public.users"),
        ("table.include.list", " , "),
        ("value.converter", "io.confluent.connect.protobuf.ProtobufConverter"),
        ("value.converter.use.schema.id", "7"),
        ("database.sslmode", "required"),
        ("database.password", "${vault:db:password}"),
        ("plugin.name", "wal2json"),
        ("replica.identity.autoset.values", "a.t:FULL,a.u:NOTHING"),
        ("replica.identity.autoset.values", "a.t"),
        ("skipped.operations", "x"),
        ("topic.naming.strategy", "com.example.Naming"),
        ("snapshot.mode", "custom"),
    ] {
        let error = ConnectorConfig::minimal_with(&[setting]).expect_err(key);
        assert!(matches!(error.errors(), [only] if only.starts_with(key)), "{error}");
    }
    let config =
        accepted(&[("transforms", ""), ("slot.drop.on.stop", "FALSE"), ("tasks.max", "1")]);
    assert_eq!(config.warnings(), ["tasks.max has no effect"]);
}

#[test]
fn no_demand_for_tls_is_ignored() {
    let mysql = [("connector.class", "MySqlConnector"), ("database.server.id", "1")];
    for (class, key, value) in [
        (&[][..], "database.ssl", "true"),
        (&[], "driver.sslmode", "verify-full"),
        (&[], "database.sslMode", "require"),
        (&[], "database.ssl.mode", "required"),
        (&[], "database.sslfactory", "org.postgresql.ssl.DefaultJavaSSLFactory"),
        (&mysql, "database.sslmode", "require"),
        (&mysql, "driver.requireSSL", "true"),
        (&mysql, "database.verifyServerCertificate", "true"),
    ] {
        let error = ConnectorConfig::minimal_with(&[class, &[(key, value)]].concat()).unwrap_err();
        assert!(matches!(error.errors(), [only] if only.starts_with(key)), "{error}");
        let harmless = ConnectorConfig::minimal_with(&[class, &[(key, "false")]].concat());
        assert!(harmless.unwrap().warnings().contains(&format!("{key} has no effect")));
    }
    let any_authority = [&mysql[..], &[("database.ssl.mode", "verify_ca")]].concat();
    let error = ConnectorConfig::minimal_with(&any_authority).unwrap_err();
    assert!(error.errors()[0].starts_with("database.ssl.truststore is required"), "{error}");
    accepted(&[("database.history.producer.ssl.truststore.location", "trust.jks")]);
}

#[test]
fn no_secret_is_shown() {
    let mut settings = vec![
        ("database.password", "canary"),
        ("database.pasword", "canary"),
        ("key.converter", "AvroConverter"),
        ("key.converter.schema.registry.url", "http://me:canary@registry:8081/"),
    ];
    let config = accepted(&settings);
    let mut shown = format!("{config:?} {:?}", config.warnings());
    assert!(shown.contains("\"http://registry:8081\""), "{shown}");
    settings.extend([
        ("key.converter.schema.registry.url", "me:canary@registry"),
        ("key.converter.bearer.auth.token", "canary canary"),
        ("database.hostname", "postgres://me:canary@db"),
    ]);
    let error = ConnectorConfig::minimal_with(&settings).unwrap_err();
    assert_eq!(error.errors().len(), 3);
    shown += &error.to_string();
    shown += &from_bytes("c.json", br#"{"config": "canary" canary}"#).unwrap_err().to_string();
    assert!(!shown.contains("canary"), "{shown}");
}

#[test]
fn names_that_no_topic_can_hold_get_distinct_and_stable_state_topics() {
    let topic = |name| accepted(&[("name", name)]).state_topic;
    assert_eq!(topic("/"), "rowferry._-af63a24c860189fe.state");
    assert!(topic("a b") != topic("a/b") && topic("a b") != topic("a_b"));
    assert!(topic(&"x".repeat(300)).len() <= 249);
}

#[test]
fn a_former_name_yields_to_the_present_one_and_warns_where_debezium_ignores_it() {
    let config = accepted(&[
        ("database.server.name", "old"),
        ("table.include.list", "a.t"),
        ("table.whitelist", "a.u"),
        ("schema.blacklist", "b"),
    ]);
    assert_eq!(config.topic_prefix, "shop");
    assert!(config.tables.matches(&TableName::new("a", "t")));
    assert!(!config.tables.matches(&TableName::new("a", "u")));
    let starts = [
        "database.server.name has no effect beside topic.prefix",
        "table.whitelist has no effect beside table.include.list",
        "schema.blacklist applies here, but Debezium 2",
    ];
    assert_eq!(config.warnings().len(), starts.len(), "{:?}", config.warnings());
    assert!(starts.iter().all(|start| config.warnings().iter().any(|it| it.starts_with(start))));
}

#[test]
fn each_connector_names_topics_by_its_own_parts_and_ignores_the_options_of_another() {
    for (class, [own, other], foreign_option) in [
        ("PostgresConnector", ["Schema", "Default"], "gtid.source.includes"),
        ("MySqlConnector", ["Default", "Schema"], "slot.drop.on.stop"),
    ] {
        let topic_by = |strategy: &str| {
            let config = accepted(&[
                ("connector.class", class),
                ("database.server.id", "1"),
                (
                    "topic.naming.strategy",
                    &format!("io.debezium.schema.{strategy}TopicNamingStrategy"),
                ),
                (foreign_option, "true"),
            ]);
            assert!(config.warnings().iter().any(|it| it.starts_with(foreign_option)));
            config.table_topic(&TableName::new("a", "b_é"))
        };
        assert_eq!(
            [own, other, &format!("{own}Unicode")].map(topic_by),
            ["shop.a.b__", "shop.b__", "shop.a.b_u005f_u00e9"]
        );
    }
}

#[test]
fn a_table_must_pass_both_lists() {
    let config = accepted(&[("schema.whitelist", "a, b"), ("table.exclude.list", r"a\.tmp.*")]);
    let captured = |schema, table| config.tables.matches(&TableName::new(schema, table));
    assert!(captured("a", "t") && captured("b", "tmp1"));
    assert!(!captured("a", "tmp1") && !captured("ab", "t"));
    assert!(!accepted(&[]).tables.matches(&TableName::new("pg_catalog", "pg_class")));
}

#[test]
fn signal_and_notification_topics_need_their_channel() {
    let mut settings =
        vec![("signal.data.collection", r#"ops."a.b""#), ("notification.sink.topic.name", "done")];
    let config = accepted(&settings);
    assert_eq!(config.signals.table, Some(TableName::new("ops", "a.b")));
    assert_eq!(config.notification_topic, None);
    settings
        .extend([("signal.enabled.channels", "kafka"), ("notification.enabled.channels", "sink")]);
    let config = accepted(&settings);
    assert_eq!(config.signals.table, None);
    assert_eq!(config.signals.debezium_topic.unwrap(), "shop-signal");
    assert_eq!(config.notification_topic.unwrap(), "done");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let flat = r#""topic.prefix": "p", "database.hostname": "db", "database.user": "zoë",
        "database.dbname": "d", "database.port": 6432, "slot.adopt": true,
        "publication.name": ["a", "b"], "_comment": {}, "//": "x", "//": "y", "name": "n""#;
    let properties = "name=n\ntopic.prefix : p\ndatabase.hostname=db \ndatabase.user=zoë\n\
        database.dbname=d\ndatabase.port=6432\nslot.adopt=TRUE\npublication.name=a ,\\\n b\n";
    let wrapped = format!(r#"{{"name": "n", "config": {{{flat}}}, "tasks": [{{}}]}}"#);
    for text in [&format!("{{{flat}}}"), &wrapped, properties] {
        let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        for bytes in [
            text.as_bytes().to_vec(),
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            let config = from_bytes("connector", &bytes).unwrap();
            assert!(config.warnings().is_empty());
            let PostgresConfig { hosts, user, publications, adopt_slot, .. } =
                config.database.postgres().unwrap().clone();
            assert_eq!((&*hosts[0].to_string(), &*user, adopt_slot), ("db:6432", "zoë", true));
            assert_eq!(publications, ["a", "b"]);
        }
    }
}

#[test]
fn a_file_that_is_not_utf8_and_has_no_byte_order_mark_is_refused_with_the_remedy() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| "name=n".encode_utf16().flat_map(unit).collect();
    for (bytes, cause) in [
        (b"name=n\rdatabase.user=zo\xEB".to_vec(), "line 2 is not UTF-8"),
        (utf16(u16::to_le_bytes), "line 1 is not UTF-8"),
        (utf16(u16::to_be_bytes), "line 1 is not UTF-8"),
        (b"\xFF\xFEn\0=\0n".to_vec(), "line 1 is not UTF-16LE"),
    ] {
        let text = from_bytes("c.properties", &bytes).unwrap_err().to_string();
        assert!(text.contains(cause) && text.contains("save the file as UTF-8"), "{text}");
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_line_or_key() {
    for (bytes, expected) in [
        (&b"{\r\n\"name\": \"a\"\r\n\"b\": 1}"[..], "line 3"),
        (b"{\n\"name\": \"\xE9\"}", "line 2 is not UTF-8"),
        (br#"{"name": "a", "config": {"name": "b"}}"#, "name is given twice"),
        (br#"{"column.exclude.list": "a", "column.blacklist": "b"}"#, "they disagree"),
        (br#"{"database": {"port": 1}}"#, "database must be a string"),
        (b"[]", "one JSON object"),
    ] {
        let text = from_bytes("c.json", bytes).unwrap_err().to_string();
        assert!(text.contains(expected), "{text}");
    }
}
