//! The fuzz target for configurations. It opens no file and no connection.
//!
//! The input is a byte that picks a parser, and the parts that that one takes.

use std::collections::BTreeMap;

use super::connector::declared;
use super::schema::{Choice, Kind, Reader};
use super::syntax::providers::{Allowed, Provider, Providers};
use super::syntax::rewrite::{ExactPattern, Rewrite};
use super::syntax::{file, pattern};
use super::transforms::declared::TRANSFORM_OPTIONS;
use super::{ConnectorConfig, MysqlModes, Settings, TypeModes, mask, mask_keys_in, unmask, worker};
use crate::model::TableName;
use crate::model::fuzz::{self, CANARY, Script};
use crate::net::keystore;

const MINIMAL: &str = "name=shop\ntopic.prefix=shop\ndatabase.hostname=db\ndatabase.user=ferry\ndatabase.dbname=shop\n";

/// Laid over [`MINIMAL`].
const SAMPLES: &[&str] = &[
    "table.include.list=public\\\\.(?!tmp_).*,\\\n  \\\\Qa.b\\\\E\\\\d{1,2}\nsignal.data.collection : \"a.b\".c",
    "column.mask.with.3.chars=.*payload\ncolumn.mask.hash.v2.SHA-1.with.salt.s=.*id\n\
     message.key.columns=public.outbox:id,aggregateid\nunavailable.value.placeholder=hex:00ff",
    "producer.override.security.protocol=SASL_SSL\nproducer.override.sasl.mechanism=PLAIN\n\
     producer.override.sasl.jaas.config=PlainLoginModule required username='a\\\\'' password=\"b\";\n\
     producer.override.linger.ms=5\nproducer.override.bootstrap.servers=a:1,[::1]:2",
    "topic.creation.default.partitions=2\ntopic.creation.default.replication.factor=1\n\
     topic.creation.groups=g\ntopic.creation.g.include=shop.*\ntopic.creation.g.cleanup.policy=compact",
    "value.converter=AvroConverter\nvalue.converter.schema.registry.url=https://a:b%20@registry/x,http://b\n\
     field.name.adjustment.mode=avro_unicode\nunknown=\\u00e9 ${topic}",
    "transforms=a,b\npredicates=p\npredicates.p.type=TopicNameMatches\npredicates.p.pattern=shop.*\n\
     transforms.a.type=RegexRouter\ntransforms.a.regex=(?<all>(.*)\\\\.(.*))\ntransforms.a.predicate=p\n\
     transforms.a.replacement=$3_${all}\ntransforms.b.type=ByLogicalTableRouter\n\
     transforms.b.topic.regex=(.*)_.*\ntransforms.b.topic.replacement=$1",
    "transforms=a,b,c\ntransforms.a.type=ExtractNewRecordState\ntransforms.a.add.fields=op,source.ts_ms:t\n\
     transforms.a.add.headers=table\ntransforms.b.type=TimestampConverter$Value\ntransforms.b.field=payload\n\
     transforms.b.target.type=string\ntransforms.b.format=yyyy-MM-dd'T'HH\n\
     transforms.c.type=ValueToKey\ntransforms.c.fields=aggregateid",
    "transforms=a,b,c\ntransforms.a.type=ExtractField$Value\ntransforms.a.field=`after`\n\
     transforms.a.field.syntax.version=V2\ntransforms.b.type=ReplaceField$Value\ntransforms.b.renames=id:x\n\
     transforms.c.type=InsertField$Key\ntransforms.c.static.field=y!\ntransforms.c.static.value=1",
    "transforms=a,b,c\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.type=Cast$Value\n\
     transforms.b.spec=id:int8\ntransforms.c.type=MaskField$Value\ntransforms.c.fields=id\n\
     transforms.c.replacement=5",
    "transforms=a,b\ntransforms.a.type=io.debezium.transforms.Filter\ntransforms.a.language=jsr223.groovy\n\
     transforms.a.condition=value.op in ['c', 'u'] && value.after?.id % 2 >= 0 || topic ==~ /a.*/\n\
     transforms.b.type=ContentBasedRouter\ntransforms.b.language=jsr223.graal.js\n\
     transforms.b.topic.expression=value.op === 'c' ? 'a.' + value.after.aggregateid.trim() : null",
    "transforms=a,b,c,d\ntransforms.a.type=ExtractChangedRecordState\ntransforms.a.header.changed.name=h\n\
     transforms.b.type=HeaderToValue\ntransforms.b.headers=h\ntransforms.b.fields=after.h\n\
     transforms.b.operation=move\ntransforms.c.type=PartitionRouting\ntransforms.c.partition.topic.num=3\n\
     transforms.c.partition.payload.fields=change.id\ntransforms.d.type=Flatten$Value",
];

/// The least that is valid, with these `.properties`.
pub(crate) fn connector(settings: &str) -> ConnectorConfig {
    let pairs = file::parse_properties(format!("{MINIMAL}{settings}").as_bytes()).unwrap();
    ConnectorConfig::from_settings(pairs).unwrap()
}

/// Zero gives the first choice of each.
pub(crate) fn type_modes(seed: u8) -> TypeModes {
    fn any<T: Choice>(index: &mut impl FnMut(usize) -> usize) -> T {
        T::VALUES[index(T::VALUES.len())]
    }
    let mut random = fastrand::Rng::with_seed(seed.into());
    let index = &mut |count| if seed == 0 { 0 } else { random.usize(..count) };
    TypeModes {
        decimal: any(index),
        money_digits: [None, Some(0), Some(18)][index(3)],
        time: any(index),
        interval: any(index),
        binary: any(index),
        hstore: any(index),
        array: any(index),
        varbit: any(index),
        mysql: MysqlModes {
            unsigned: any(index),
            zero_dates: any(index),
            json: any(index),
            adjusts_years: index(2) == 1,
        },
    }
}

/// `apply` is given each connector that is taken.
pub(crate) fn run(input: &[u8], apply: fn(&ConnectorConfig)) -> bool {
    let mut script = Script(input);
    let taken = match script.byte() % 4 {
        0 => read_connector(script.0).map(|config| apply(&config)),
        1 => read_worker(script.0),
        2 => read_patterns(script),
        _ => keystore::fuzz::read(script.0),
    };
    taken.is_some()
}

/// Its references reach one variable, and no file.
fn reader(settings: Settings) -> Reader {
    let allowed = || Allowed::Only(vec![ExactPattern::new("CARGO_PKG_NAME").unwrap()]);
    let has_reference = settings.values().any(|value| value.contains("${env"));
    let providers = has_reference.then(|| ("env".to_owned(), Provider::Environment(allowed())));
    Reader::resolving(settings, Vec::new(), &Providers::only(BTreeMap::from_iter(providers)))
}

fn read_connector(bytes: &[u8]) -> Option<ConnectorConfig> {
    let (settings, _) = file::merge(file::parse_connectors(bytes, "").ok()?.pop()?.pairs);
    let shown = mask(&settings);
    if !format!("{settings:?}").contains("********") {
        assert!(unmask(shown.clone(), &settings).unwrap() == settings);
    }
    let read = ConnectorConfig::from_reader(reader(settings.clone()));
    let said = match &read {
        Ok(config) => format!("{config:?} {:?}", config.warnings()),
        Err(error) => error.to_string(),
    };
    let mut others = settings.clone();
    others.remove("database.password");
    if !format!("{others:?}").contains(CANARY) {
        assert!(
            !format!("{} {shown:?}", mask_keys_in(&said, &settings)).contains(CANARY),
            "{said}"
        );
    }
    let (config, table) = (read.ok()?, TableName::new("public", "outbox"));
    _ = (
        config.tables.matches(&table),
        config.tables.unmatched(&[&table]),
        config.destination(&table),
    );
    Some(config)
}

fn read_worker(bytes: &[u8]) -> Option<()> {
    let (mut settings, _) = file::merge(file::parse_properties(bytes).ok()?);
    // A listener's stores are opened as they are read.
    settings.retain(|key, _| !key.starts_with("listeners.https."));
    let mut reader = reader(settings);
    worker::WorkerConfig::read(&mut reader);
    reader.finish().ok().map(drop)
}

fn read_patterns(script: Script<'_>) -> Option<()> {
    let parts: Vec<_> = script.parts().map(String::from_utf8_lossy).collect();
    let [source, replacement, name] = parts.first_chunk()?;
    if name.len() < 64 {
        let quoted = format!(r"\Q{}\E", name.replace(r"\E", r"\E\\E\Q"));
        assert!(ExactPattern::new(&quoted).unwrap().matches(name).unwrap(), "{quoted}");
    }
    pattern::compile_patterns(source).iter().flatten().for_each(|it| _ = it.matches_text(name));
    Rewrite::new(ExactPattern::new(source).ok()?, replacement).ok()?.apply(name).ok().map(drop)
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let properties = |sample| format!("{MINIMAL}database.password={CANARY}\n{sample}");
    let mut files: Vec<Vec<u8>> = SAMPLES.iter().map(|sample| properties(sample).into()).collect();
    let marked = format!("\u{FEFF}{}", properties(&""));
    files.push(marked.encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.extend(
        [
            include_str!("../../connectors/mysql-avro.json"),
            include_str!("../../connectors/postgres-flat.json"),
            include_str!("../../connectors/postgres-outbox.json"),
        ]
        .map(|file| file.replace("change-me", CANARY).into()),
    );
    let worker = "bootstrap.servers=a:1\ngroup.id=g\nlisteners=http://[::1]:8083\nconfig.providers=e\n\
                  config.providers.e.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n\
                  config.providers.e.param.allowlist.pattern=A.*\nproducer.linger.ms=1\n\
                  value.converter=JsonConverter\nvalue.converter.schemas.enable=false\n\
                  security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
                  sasl.oauthbearer.token.endpoint.url=http://localhost/token\n\
                  sasl.jaas.config=OAuthBearerLoginModule required clientId=a clientSecret=b;";
    let mut seeds: Vec<_> = files.iter().map(|file| Script::write(&[0], &[file])).collect();
    seeds.push(Script::write(&[1], &[worker]));
    seeds.push(Script::write(
        &[2],
        &[r"(?<a>\p{Alpha}+)\.\Qb$\E(\d{1,2}|[^\w,])", r"${a}$2\$", "a.b$12"],
    ));
    seeds.extend(keystore::fuzz::seeds().iter().map(|store| Script::write(&[3], &[store])));
    seeds
}

/// Each setting's line, and each of its choices.
pub(crate) fn words() -> Vec<String> {
    let mut words = fuzz::words(
        r"${env:CARGO_PKG_NAME} ${file:a:b} \u00 \\p{Digit} (?i) (?<=a) {99999} $1 ++ .salt. ://",
    );
    for (prefix, settings) in [("", &declared::ALL[..]), ("transforms.a.", TRANSFORM_OPTIONS)] {
        for setting in settings {
            let start = format!("\n{prefix}{}=", setting.name.replace("{side}", "value"));
            if let Kind::OneOf(spellings) | Kind::AnyOf(spellings) = setting.kind {
                words.extend(spellings.iter().map(|names| format!("{start}{}\n", names[0])));
            }
            words.push(start);
        }
    }
    words
}
