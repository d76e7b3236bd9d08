use crate::config::{ConnectorConfig, Destination};
use crate::model::TableName;

impl ConnectorConfig {
    /// Each step is a class and its options, as in `Cast$Key spec=string`. Its alias is its place,
    /// from 0. A predicate is written alike, after `if` or `unless`.
    pub(crate) fn with_chain(
        steps: &[&str],
        others: &[(&str, &str)],
    ) -> Result<Self, crate::config::ConfigError> {
        let mut settings = Vec::new();
        let mut aliases = [Vec::new(), Vec::new()];
        for (alias, step) in steps.iter().enumerate() {
            let split = step.split_once(" if ").or(step.split_once(" unless "));
            let (transform, predicate) = split.unzip();
            let parts = [("transforms", transform.or(Some(step))), ("predicates", predicate)];
            for ((family, text), aliases) in parts.into_iter().zip(&mut aliases) {
                let Some(text) = text else { continue };
                aliases.push(alias.to_string());
                for word in text.split(' ') {
                    let (name, value) = word.split_once('=').unwrap_or(("type", word));
                    settings.push((format!("{family}.{alias}.{name}"), value.to_owned()));
                }
            }
            if predicate.is_some() {
                let negate = step.contains(" unless ").to_string();
                settings.push((format!("transforms.{alias}.predicate"), alias.to_string()));
                settings.push((format!("transforms.{alias}.negate"), negate));
            }
        }
        let lists = aliases.map(|aliases| aliases.join(","));
        let own = settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let listed = [("transforms", &*lists[0]), ("predicates", &*lists[1])];
        Self::minimal_with(&own.chain(listed).chain(others.iter().copied()).collect::<Vec<_>>())
    }
}

#[test]
fn what_we_lack_or_cannot_read_is_refused_by_name() {
    for (step, start) in [
        ("io.debezium.transforms.Filter language=jsr223.groovy", "transforms.0.condition is req"),
        ("com.example.Flatten$Value", "transforms.0.type is com.example"),
        ("HeaderFrom$Key fields=a,b headers=a operation=copy", "transforms.0.headers must have as"),
        ("SetSchemaMetadata$Key", "transforms.0.schema.name or schema.version is required"),
        ("TimezoneConverter converted.timezone=+5", "transforms.0.converted.timezone must be"),
        (
            "TimezoneConverter converted.timezone=UTC include.list=a:b:c",
            "transforms.0.include.list",
        ),
        ("Cast spec=string", "transforms.0.type is Cast"),
        ("EventRouter if com.example.Mine", "predicates.0.type is com.example.Mine"),
        ("EventRouter predicate=other", "transforms.0.predicate must be listed"),
        ("EventRouter table.fields.additional.placement=a:footer", "transforms.0.table.fields"),
        ("RegexRouter regex=( replacement=a", "transforms.0.regex is not a regular"),
        ("RegexRouter regex=a replacement=$1", "transforms.0.replacement has a $"),
        ("ByLogicalTableRouter topic.regex=a topic.replacement=b key.field.regex=c", "transforms"),
        ("InsertField$Value offset.field=o", "transforms.0.offset.field cannot be set"),
        ("InsertField$Value static.field=a", "transforms.0.static.value is required"),
        ("MaskField$Value feilds=a", "transforms.0.fields is required"),
        ("Cast$Value spec=a:decimal", "transforms.0.spec has \"a:decimal\""),
        ("ReplaceField$Key renames=a", "transforms.0.renames has \"a\""),
        ("ReplaceField$Value exclde=a", "transforms.0.exclde is unknown, so its fields would be"),
        ("TimestampConverter$Key target.type=string", "transforms.0.format is required"),
        ("TimestampConverter$Key target.type=string format=QQ", "transforms.0.format has the"),
    ] {
        let error = ConnectorConfig::with_chain(&[step], &[]).expect_err(step);
        assert!(matches!(error.errors(), [only] if only.starts_with(start)), "{error}");
    }
}

#[test]
fn an_option_that_is_not_read_is_reported() {
    let step = "ReplaceField$Value rename=a:b replace.null.with.default=true";
    assert_eq!(
        ConnectorConfig::with_chain(&[step], &[]).unwrap().warnings(),
        [
            "transforms.0.rename is ignored; did you mean renames?",
            "transforms.0.replace.null.with.default has no effect",
        ]
    );
}

#[test]
fn a_salt_is_never_shown() {
    let config = |key| ConnectorConfig::minimal_with(&[(key, "a.b.c")]);
    let mut shown = format!("{:?}", config("column.mask.hash.MD5.with.salt.canary").unwrap());
    shown += &config("column.mask.hash.CRC.with.salt.canary").unwrap_err().to_string();
    shown += &config("column.mask.hash.MD5.salt.canary").unwrap_err().to_string();
    assert!(shown.contains("Md5") && !shown.contains("canary"), "{shown}");
}

#[test]
fn a_tables_destination_follows_routers_and_predicates() {
    let steps = [
        r"RegexRouter regex=shop\.public\.(.*) replacement=$1",
        "EventRouter if TopicNameMatches pattern=outbox",
        "org.apache.kafka.connect.transforms.Filter if TopicNameMatches pattern=noise",
        "ExtractNewRecordState route.by.field=a unless TopicNameMatches pattern=plain|flat",
        "ExtractNewRecordState if TopicNameMatches pattern=flat",
        "EventRouter if TopicNameMatches pattern=flat",
    ];
    let config = ConnectorConfig::with_chain(&steps, &[]).unwrap();
    for (table, destination) in [
        ("outbox", Destination::Outbox),
        ("noise", Destination::Nowhere),
        ("other", Destination::ByColumn),
        ("plain", Destination::Topic("plain".into())),
        ("flat", Destination::Topic("flat".into())),
    ] {
        let name = TableName::new("public", table);
        assert_eq!(config.destination(&name), destination);
        assert_eq!(config.is_outbox(&name), table == "outbox");
    }
}

#[test]
fn a_topic_that_need_not_mirror_its_table_is_neither_compared_nor_compacted() {
    const FILTER: &str = "io.debezium.transforms.Filter language=jsr223.groovy";
    const ROUTER: &str = "ContentBasedRouter language=jsr223.groovy topic.regex=.*other";
    const CHANGES: &str = "ExtractChangedRecordState header.changed.name=c";
    const TO_VALUE: &str = "HeaderToValue headers=c fields=f operation=move";
    const UNWRAP: &str = "ExtractNewRecordState";
    const PARTITION: &str =
        "PartitionRouting partition.payload.fields=change.a partition.topic.num=2";
    for (steps, mirrors) in [
        (&[&*format!("{FILTER} condition=value.after.a>1")][..], false),
        (&[&format!("{FILTER} condition=value.after.a>1 topic.regex=.*other")], true),
        (&[&format!("{FILTER} condition=value.source.table!='a'")], true),
        (
            &[&format!("{FILTER} condition=value.op=='c' if HasHeaderKey name=__debezium.oldkey")],
            false,
        ),
        (&[&format!("{ROUTER} topic.expression=value.after.a?'x.'+value.op:null")], true),
        (&[&format!("{ROUTER} topic.expression='shop.'+value.after.a")], false),
        (
            &[
                &format!("{ROUTER} topic.expression='x'"),
                "RegexRouter regex=x replacement=shop.public.t",
            ],
            false,
        ),
        (&[&format!("{FILTER} condition=value?.source?.table!='a'")], true),
        (&[UNWRAP, &format!("{FILTER} condition=topic!='a'")], true),
        (&[UNWRAP, &format!("{FILTER} condition=value.source.table!='a'")], false),
        (&["ExtractNewRecordState route.by.field=a"], false),
        (&["ExtractNewRecordState route.by.field=a if TopicNameMatches pattern=.*other"], false),
        (&[CHANGES, "ExtractNewRecordState drop.fields.header.name=other"], true),
        (
            &[
                &format!("{CHANGES} if HasHeaderKey name=__debezium.oldkey"),
                "ExtractNewRecordState drop.fields.header.name=c",
            ],
            false,
        ),
        (&[PARTITION], false),
        (&[&format!("{PARTITION} if TopicNameMatches pattern=.*other")], true),
        (&[CHANGES, TO_VALUE], true),
        (&[CHANGES, TO_VALUE, UNWRAP], false),
        (&[CHANGES, UNWRAP, TO_VALUE], false),
        (&[CHANGES, "ExtractNewRecordState drop.fields.header.name=c"], false),
        (&["Flatten$Value"], false),
        (&[UNWRAP, "Flatten$Value"], true),
        (&[UNWRAP, "HoistField$Value field=after"], false),
    ] {
        let config = ConnectorConfig::with_chain(steps, &[]).unwrap();
        let table = TableName::new("public", "t");
        assert_eq!(
            (config.obstacle(&table).is_none(), config.may_compact(&table)),
            (mirrors, mirrors),
            "{steps:?}"
        );
    }
}

#[test]
fn only_a_filter_that_reads_the_row_can_misjudge_an_update() {
    for (condition, skipped, expected) in [
        ("value.op=='d'||value.after?.a.contains('x')", "t", true),
        ("value.after.a=='x'", "u", false),
        ("value.op!='u'&&key.id>1&&value.source.table=='t'", "t", false),
    ] {
        let step =
            format!("io.debezium.transforms.Filter language=jsr223.groovy condition={condition}");
        let config = ConnectorConfig::with_chain(&[&step], &[("skipped.operations", skipped)]);
        assert_eq!(config.unwrap().filters_updates_by_values(), expected, "{condition}");
    }
}
