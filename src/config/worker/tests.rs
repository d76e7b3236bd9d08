use std::fs;

use super::*;
use crate::config::tests::reference::{assert_current, sections};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/worker.md");
const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib config::worker -->\n";
const PROVIDER: &str = "org.apache.kafka.common.config.provider";

fn settings(lines: &str) -> Settings {
    let pairs = lines.lines().filter_map(|line| line.trim().split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn worker(lines: &str) -> Result<WorkerConfig, ConfigError> {
    WorkerConfig::from_settings(settings(&format!("bootstrap.servers=k:1\ngroup.id=g\n{lines}")))
}

fn connector(worker: &WorkerConfig, lines: &str) -> Result<(ConnectorConfig, KafkaConfig), String> {
    let least = "name=c\ntopic.prefix=c\ndatabase.hostname=h\ndatabase.user=u\ndatabase.dbname=d";
    worker.connector(&settings(&format!("{least}\n{lines}"))).map_err(|error| error.to_string())
}

#[test]
fn the_page_lists_every_setting() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut current = format!("{}{MARK}", page.split_once(MARK).unwrap().0);
    current += &sections(declared::WORKER_SETTINGS, "###", "Setting");
    let names: Vec<_> = declared::NO_EFFECT.iter().map(|name| format!("`{name}`")).collect();
    current += &format!("\n### Accepted with no effect\n\n{}.\n", names.join(",\n"));
    assert_current(PAGE, &current);
}

#[test]
fn the_ready_made_file_and_connects_own_are_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/connectors/worker.properties");
    let ours = WorkerConfig::from_file(Path::new(path)).unwrap();
    assert_eq!((&*ours.config_topic.name, ours.warnings.len()), ("rowferry.rowferry.configs", 0));

    let connects = worker(
        "key.converter=org.apache.kafka.connect.json.JsonConverter
         config.storage.topic=connect-configs
         config.storage.replication.factor=1
         offset.storage.topic=connect-offsets
         plugin.path=/plugins
         sesion.timeout.ms=6000",
    );
    let connects = connects.unwrap();
    assert_eq!(connects.config_topic.replication_factor, 1);
    assert_eq!(
        connects.warnings,
        [
            "these settings have no effect: offset.storage.topic, plugin.path",
            "sesion.timeout.ms is not a setting of the worker (did you mean session.timeout.ms?)"
        ]
    );
}

#[test]
fn a_wrong_worker_setting_is_named() {
    for (line, error) in [
        ("group.id=", "group.id is required"),
        ("bootstrap.servers=nowhere", "bootstrap.servers must be"),
        ("status.storage.topic=rowferry.g.configs", "must differ"),
        ("value.converter=io.confluent.connect.avro.AvroConverter", "value.converter.schema.reg"),
        ("key.converter=Protobuf", "key.converter does not support"),
        ("header.converter=Json", "header.converter does not support"),
        ("producer.acks=1", "producer.acks cannot be changed"),
        ("security.protocol=TLS", "security.protocol must be"),
        ("config.providers=vault", "config.providers.vault.class is required"),
    ] {
        let found = worker(line).err().unwrap().to_string();
        assert!(found.contains(error), "{line}: {found}");
    }
}

#[test]
fn a_side_takes_its_converters_settings_from_where_the_class_is_named() {
    let worker = worker(
        "key.converter=JsonConverter\nkey.converter.schemas.enable=false
         value.converter=JsonConverter\nvalue.converter.schemas.enable=false",
    );
    let own = "key.converter.schemas.enable=true\nvalue.converter=JsonConverter";
    let (config, _) = connector(&worker.unwrap(), own).unwrap();
    assert!(matches!(config.records.key, Converter::Json { schemas: false, .. }));
    assert!(matches!(config.records.value, Converter::Json { schemas: true, .. }));
    assert_eq!(
        config.warnings(),
        ["key.converter.schemas.enable has no effect without key.converter"]
    );
}

#[test]
fn the_workers_login_follows_no_override_of_where_it_goes() {
    let login = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN
                 sasl.jaas.config=PlainLoginModule required username=\"u\" password=\"p\";";
    let open = worker(login).unwrap();
    let (_, kafka) = connector(&open, "producer.override.linger.ms=1").unwrap();
    let client = kafka.settings(&mut Vec::new()).unwrap().overridden_by(&Default::default());
    assert_eq!(client.unwrap().connection["sasl.password"], "p");
    for line in ["bootstrap.servers=other:1", "security.protocol=SASL_PLAINTEXT"] {
        let error = connector(&open, &format!("producer.override.{line}")).unwrap_err();
        assert!(error.contains("needs sasl.jaas.config"), "{error}");
    }
    let closed = worker("connector.client.config.override.policy=None").unwrap();
    assert!(
        connector(&closed, "producer.override.linger.ms=1").unwrap_err().contains("not allowed")
    );
}

#[test]
fn the_workers_aws_identity_logs_in_only_to_its_own_brokers() {
    const BROKERS: &str = "bootstrap.servers=b-1.c.kafka.eu-west-1.amazonaws.com:9098";
    let open = worker(&format!(
        "{BROKERS}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;"
    ))
    .unwrap();
    let with = |line: &str, options: &str| {
        connector(&open, &format!("producer.override.{line}
             producer.override.sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};"))
    };
    let (role, other) = (r#"awsRoleArn="r""#, BROKERS.replace("b-1", "b-2"));
    let keyed = format!(r#"{role} awsRoleAccessKeyId="a" awsRoleSecretAccessKey="s""#);
    with(BROKERS, role).unwrap();
    with(&other, &keyed).unwrap();
    for options in ["", role, &format!(r#"{keyed} awsProfileName="p""#)] {
        for line in [&other, "security.protocol=SASL_PLAINTEXT"] {
            assert!(with(line, options).unwrap_err().contains("AWS identity"));
        }
    }
}

#[test]
fn references_reach_only_what_the_worker_allows() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    fs::create_dir(folder.path().join("open")).unwrap();
    fs::write(folder.path().join("open-not"), "key=closed7c").unwrap();
    let allowed = format!("key=allowed7c\nempty=\nnested=${{file:{root}/open-not:key}}");
    fs::write(folder.path().join("open/secrets"), allowed).unwrap();
    std::os::unix::fs::symlink("../open-not", folder.path().join("open/link")).unwrap();
    let worker = worker(&format!(
        "config.providers=file,dir,env,bare
         config.providers.file.class={PROVIDER}.FileConfigProvider
         config.providers.file.param.allowed.paths={root}/open
         config.providers.dir.class={PROVIDER}.DirectoryConfigProvider
         config.providers.dir.param.allowed.paths={root}/open
         config.providers.bare.class={PROVIDER}.FileConfigProvider
         config.providers.env.class={PROVIDER}.EnvVarConfigProvider
         config.providers.env.param.allowlist.pattern=CARGO_PKG_NAME"
    ));
    let worker = worker.unwrap();
    let prefix = |reference: &str| {
        connector(&worker, &format!("topic.prefix={reference}")).map(|(it, _)| it.topic_prefix)
    };
    assert_eq!(prefix(&format!("${{file:{root}/open/secrets:key}}")).unwrap(), "allowed7c");
    assert_eq!(prefix("${env:CARGO_PKG_NAME}").unwrap(), "rowferry");
    for (reference, refusal) in [
        (format!("file:{root}/open-not:key"), "allowed.paths"),
        (format!("file:{root}/open/../open-not:key"), "allowed.paths"),
        (format!("file:{root}/open/link:key"), "allowed.paths"),
        (format!("dir:{root}/open:../open-not"), "allowed.paths"),
        (format!("dir:{root}/open:{root}/open-not"), "allowed.paths"),
        (format!("bare:{root}/open/secrets:key"), "allowed.paths"),
        (format!("directory:{root}/open:secrets"), "config.providers"),
        ("env:CARGO_PKG_NAME_2".to_owned(), "allowlist.pattern"),
    ] {
        let error = prefix(&format!("${{{reference}}}")).unwrap_err();
        assert!(error.contains(refusal), "{reference}: {error}");
    }

    // A transform's settings are read a second time, which must resolve nothing.
    let transform = format!("transforms=t\ntransforms.t.type=${{file:{root}/open/secrets:nested}}");
    connector(&worker, &transform).unwrap_err();
    assert_eq!(crate::config::conceal("closed7c"), "closed7c");
}

#[test]
fn a_connectors_files_are_in_the_workers_folders() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let worker = worker(&format!("connector.file.paths={}", folder.path().display())).unwrap();
    let inside = folder.path().join("key");
    fs::write(&inside, "").unwrap();
    for key in
        ["database.sslkey", "database.ssl.keystore", "producer.override.ssl.keystore.location"]
    {
        let is_refused = |path: &Path| {
            let outcome = connector(&worker, &format!("{key}={}", path.display()));
            outcome.is_err_and(|error| error.contains("connector.file.paths"))
        };
        assert!(is_refused(other.path()) && !is_refused(&inside), "{key}");
    }
}

#[test]
fn an_error_does_not_confirm_a_guess_at_the_workers_own_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "key=guess9d").unwrap();
    let worker = worker(&format!("client.rack=${{file:{}:key}}", file.path().display())).unwrap();
    assert_ne!(crate::config::conceal("guess9d"), "guess9d");
    let error = connector(&worker, "database.port=guess8d guess9d").unwrap_err();
    assert!(error.contains("guess8d guess9d"), "{error}");
}

#[test]
fn a_remedy_names_its_connector_even_if_a_reference_has_given_that_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "key=shop5e").unwrap();
    let worker = worker(&format!("client.rack=${{file:{}:key}}", file.path().display())).unwrap();
    let remedy = worker.invocation("shop5e-cdc").word("run `rowferry reset FILE`");
    assert_eq!(crate::config::conceal(&remedy), remedy);
    assert!(!crate::config::conceal("user shop5e").contains("shop5e"));
}
