//! The options that name Java classes, or that could get round a mask.

use super::*;

/// The error, or else the warnings. Settings are divided by spaces, and `~` stands for one.
fn said(settings: &str) -> Result<String, String> {
    let all = format!("connector.class=MySqlConnector database.server.id=1 {settings}");
    let pairs = Vec::from_iter(all.split(' ').map(|it| it.replace('~', " ")));
    let mut pairs = Vec::from_iter(pairs.iter().filter_map(|it| it.split_once('=')));
    pairs.push(("database.dbname", ""));
    let config = ConnectorConfig::minimal_with(&pairs).map_err(|error| error.to_string())?;
    let warnings = config.warnings().iter().filter(|it| !it.starts_with("database.dbname"));
    Ok(warnings.cloned().collect())
}

#[track_caller]
fn assert_refused(settings: &str, words: &str) {
    let error = said(settings).unwrap_err();
    assert!(error.contains(words), "{error}");
}

#[test]
fn the_query_is_refused_beside_whatever_hides_a_column() {
    const MASK: &str = "transforms=u,m transforms.u.type=io.debezium.transforms.ExtractNewRecordState \
        transforms.m.type=org.apache.kafka.connect.transforms.MaskField$Value transforms.m.fields=ssn";
    for (settings, hider) in [
        ("column.exclude.list=a.b.c", "column.exclude.list"),
        ("column.include.list=a.b.c", "column.include.list"),
        ("column.mask.with.3.chars=a.b.c", "column.mask.*"),
        ("column.mask.hash.SHA-256.with.salt.s=a.b.c", "column.mask.*"),
        ("column.truncate.to.3.chars=a.b.c", "column.truncate.*"),
        (&format!("{MASK} transforms.u.add.fields=source.query"), "the transform m"),
        (&format!("{MASK} transforms.u.add.headers=query"), "the transform m"),
    ] {
        assert_eq!(said(settings), Ok(String::new()));
        assert_refused(&format!("include.query=true {settings}"), &format!("that {hider} hides"));
    }
    assert_eq!(said(&format!("include.query=true {MASK}")), Ok(String::new()));
}

#[test]
fn only_debeziums_own_classes_are_taken_and_any_other_is_named() {
    const ZERO: &str = "converters=time time.type=io.debezium.connector.binlog.converters.ZeroDateFallbackConverter";
    const RESELECT: &str = "type=io.debezium.processors.reselect.ReselectColumnsPostProcessor";
    for settings in [
        &format!(
            "{ZERO} time.precision.mode=connect time.column.a.b.c.fallback=2000-01-01~00:00:00"
        ),
        "converters=b b.type=io.debezium.connector.mysql.converters.TinyIntOneToBooleanConverter",
        &format!("post.processors=r r.{RESELECT} r.reselect.columns.include.list=a.b:c"),
        &format!("post.processors=r post.processors.r.{RESELECT}"),
    ] {
        assert_eq!(said(settings), Ok(String::new()));
    }
    assert_refused("converters=d d.type=com.shop.Dates", "d.type is com.shop.Dates, a Java class");
    assert_refused("post.processors=p p.type=com.shop.Enrich", "p.type is com.shop.Enrich, a Java");
    assert_refused("converters=d", "d.type is required");
    assert_refused(&format!("{ZERO} time.fallback.date=2000-13-01"), "of the form 1970-01-01");
    assert_refused(&format!("{ZERO} time.selector=*"), "time.selector cannot be used");
    assert_refused(
        &format!("post.processors=r r.{RESELECT} unchanged.toast.handling=placeholder"),
        "must be reread",
    );
}
