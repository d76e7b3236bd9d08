//! Generated values of every type and character set come out as the server says that they are, both
//! from the backfill and from the binlog.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::*;

const SEED: u64 = 1;
const ROWS: usize = 150;

/// A column's type, a maker of SQL values, and SQL for what its field must hold, about `@`.
struct Column(String, Box<dyn Fn(&mut Rng) -> String>, &'static str);

fn column(
    kind: impl ToString,
    make: impl Fn(&mut Rng) -> String + 'static,
    field: &'static str,
) -> Column {
    Column(kind.to_string(), Box::new(make), field)
}

/// Events as large as these would slow every other test's connector.
fn scenario() -> Scenario<Mysql> {
    let mut s = Scenario::on(Mysql::private(&[]), "SET sql_mode = '', time_zone = '+00:00'");
    s.set("decimal.handling.mode", "string").set("bigint.unsigned.handling.mode", "precise");
    s.set("binary.handling.mode", "hex").set("json.string.formatting.mode", "database");
    s.set("incremental.snapshot.chunk.size", 40);
    s
}

fn hex(random: &mut Rng, bytes_max: usize) -> String {
    let length = random.usize(..=bytes_max);
    let mut byte = || if random.u8(..4) == 0 { 0 } else { random.u8(..) };
    format!("x'{}'", (0..length).map(|_| format!("{:02x}", byte())).collect::<String>())
}

fn digits(random: &mut Rng, count_max: u8) -> String {
    let count = if random.bool() { count_max } else { random.u8(..=count_max) };
    (0..count).map(|_| if random.u8(..4) == 0 { '0' } else { random.digit(10) }).collect()
}

fn sign(random: &mut Rng) -> &'static str {
    if random.bool() { "-" } else { "" }
}

fn double(random: &mut Rng) -> String {
    let number = match random.u8(..4) {
        0 => f64::from_bits(random.u64(..0x7FF0 << 48)),
        1 => f64::from(random.u8(..)) * 10_f64.powi(random.i32(-20..20)),
        2 => random.u64(1 << 50..1 << 53) as f64 / 4.0,
        _ => random.f64() * 10_f64.powi(random.i32(-20..20)),
    };
    format!("{}{number:e}", sign(random))
}

fn clock(random: &mut Rng, hours: u32) -> String {
    let hours = if random.u8(..4) == 0 { 0 } else { random.u32(..hours) };
    let (minutes, seconds) =
        if hours == 0 { (0, random.u8(..2)) } else { (random.u8(..60), random.u8(..60)) };
    format!("{hours}:{minutes}:{seconds}.{:06}", random.u32(..1_000_000))
}

fn datetime(random: &mut Rng, years: std::ops::Range<u32>) -> String {
    let date = format!("{:04}-{}-{}", random.u32(years), random.u8(1..=12), random.u8(1..=28));
    format!("'{date} {}'", clock(random, 24))
}

fn text(random: &mut Rng, length_max: usize) -> String {
    let characters =
        ['a', 'Z', ' ', ' ', '"', '\\', '\'', '\0', '\n', '\u{1f}', '\u{7f}', ',', 'é', '語', '😀'];
    let text: String =
        (0..random.usize(..=length_max)).filter_map(|_| random.choice(characters)).collect();
    format!("_utf8mb4 x'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn document(random: &mut Rng, depth: u8) -> String {
    let list = |random: &mut Rng, item: &dyn Fn(&mut Rng) -> String| {
        (0..random.u8(..5)).map(|_| item(random)).collect::<Vec<_>>().join(", ")
    };
    let scalar = match random.u8(..if depth == 0 { 10 } else { 18 }) {
        0 => format!("'{}'", random.choice(["null", "true", "false"]).unwrap()),
        1 => (random.i64(..) >> random.u8(..64)).to_string(),
        2 => format!("CAST({} AS UNSIGNED)", random.u64(..) >> random.u8(..64)),
        3 | 4 => double(random),
        5 => format!("{}0{}.{}", sign(random), digits(random, 20), digits(random, 12)),
        6 => format!("JSON_QUOTE({})", text(random, 200)),
        7 => format!(
            "CAST({} AS {})",
            datetime(random, 1..9999),
            if random.bool() { "DATE" } else { "DATETIME(6)" }
        ),
        8 => format!("CAST('{}{}' AS TIME(6))", sign(random), clock(random, 838)),
        9 => hex(random, 150),
        10..14 => format!("JSON_ARRAY({})", list(random, &|random| document(random, depth - 1))),
        _ => {
            let member =
                |random: &mut Rng| format!("{}, {}", text(random, 3), document(random, depth - 1));
            format!("JSON_OBJECT({})", list(random, &member))
        }
    };
    format!("CAST({scalar} AS JSON)")
}

fn numbers() -> Vec<Column> {
    let mut columns = vec![column("year", |random| random.u16(1900..=2155).to_string(), "@ + 0")];
    for (name, bits) in
        [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]
    {
        let shift = move |random: &mut Rng| {
            if random.bool() { 64 - bits } else { random.u8(64 - bits..64) }
        };
        let field = if bits == 64 { "CONCAT(@ + 0)" } else { "@ + 0" };
        columns.push(column(
            name,
            move |random| (random.i64(..) >> shift(random)).to_string(),
            "@",
        ));
        let unsigned = move |random: &mut Rng| (random.u64(..) >> shift(random)).to_string();
        columns.push(column(format!("{name} zerofill"), unsigned, field));
    }
    for (whole, scale) in
        [(1, 0), (0, 1), (8, 2), (9, 9), (10, 8), (0, 30), (35, 30), (65, 0), (4, 5), (7, 3)]
    {
        let make = move |random: &mut Rng| {
            format!("{}0{}.{}", sign(random), digits(random, whole), digits(random, scale))
        };
        columns.push(column(format!("decimal({}, {scale})", whole + scale), make, "CONCAT(@)"));
    }
    let float = |random: &mut Rng| {
        format!("{}{:e}", sign(random), f32::from_bits(random.u32(..0x7F80 << 16)))
    };
    columns.extend([
        column(
            "decimal(6, 2) zerofill",
            |random| format!("0{}.5", digits(random, 4)),
            "CONCAT(@ + 0)",
        ),
        column("float", float, "@ * 1e0"),
        column("float(7, 2)", |random| format!("{:e}", random.f32() * 1000.0), "@ * 1e0"),
        column("double", double, "@"),
        column("double(20, 3)", |random| format!("{:e}", random.f64() * 1e6), "@ * 1e0"),
        column(
            "bit(1)",
            |random| random.u8(..2).to_string(),
            "IF(@ IS NULL, NULL, CAST(@ = 1 AS JSON))",
        ),
    ]);
    for bits in [2, 8, 9, 63, 64] {
        let make = move |random: &mut Rng| (random.u64(..) >> random.u8(64 - bits..64)).to_string();
        columns.push(column(
            format!("bit({bits})"),
            make,
            r"CONCAT('\\x', LOWER(HEX(REVERSE(CAST(@ AS BINARY)))))",
        ));
    }
    columns
}

fn times() -> Vec<Column> {
    let mut columns =
        vec![column("date", |random| datetime(random, 1..10_000), "DATEDIFF(@, '1970-01-01')")];
    for digits in 0..=6 {
        let since_1970 = match digits {
            ..=3 => "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', @) DIV 1000",
            _ => "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', @)",
        };
        let span = "CAST(((HOUR(@) * 60 + MINUTE(@)) * 60 + SECOND(@)) * 1000000 + MICROSECOND(@) AS SIGNED)
                    * IF(CONCAT(@) LIKE '-%', -1, 1)";
        columns.extend([
            column(
                format!("time({digits})"),
                |random| format!("'{}{}'", sign(random), clock(random, 838)),
                span,
            ),
            column(format!("datetime({digits})"), |random| datetime(random, 1..9999), since_1970),
            column(
                format!("timestamp({digits})"),
                |random| datetime(random, 1971..2038),
                "CONCAT(REPLACE(@, ' ', 'T'), 'Z')",
            ),
        ]);
    }
    columns
}

fn strings() -> Vec<Column> {
    let mut columns = Vec::new();
    for kind in [
        "char(5)",
        "char(255)",
        "varchar(63)",
        "varchar(64)",
        "tinytext",
        "text",
        "mediumtext",
        "longtext",
    ] {
        columns.push(column(kind, |random| text(random, 70), "@"));
    }
    for kind in [
        "char(9) CHARSET utf16",
        "char(9) CHARSET utf32",
        "char(9) CHARSET latin1",
        "varchar(9) CHARSET ucs2",
    ] {
        columns.push(column(kind, |random| text(random, 9), "CONVERT(@ USING utf8mb4)"));
    }
    for kind in [
        "binary(3)",
        "binary(255)",
        "varbinary(255)",
        "varbinary(256)",
        "tinyblob",
        "blob",
        "mediumblob",
        "longblob",
    ] {
        columns.push(column(kind, |random| hex(random, 300), "LOWER(HEX(@))"));
    }
    let labels = |count| (0..count).map(|n| format!("'é{n}'")).collect::<Vec<_>>().join(",");
    for (count, charset) in [(3, "latin1"), (300, "utf16")] {
        let kind = format!("enum({}) CHARSET {charset}", labels(count));
        columns.push(column(
            kind,
            move |random| random.u16(..=count).to_string(),
            "CONVERT(@ USING utf8mb4)",
        ));
    }
    for count in [3, 9, 20, 33, 64] {
        let make =
            move |random: &mut Rng| (random.u64(..) >> random.u16(64 - count..64)).to_string();
        columns.push(column(format!("set({})", labels(count)), make, "CONCAT(@)"));
    }
    columns.push(column("set('', 'a', 'b')", |random| random.u8(..8).to_string(), "CONCAT(@)"));
    columns
}

fn structures(s: &Scenario<Mysql>) -> Vec<Column> {
    let point = |random: &mut Rng| {
        format!(
            "ST_SRID(POINT({}, {}), {})",
            double(random),
            double(random),
            3857 * random.u32(..2)
        )
    };
    let line = |random: &mut Rng| format!("LINESTRING(POINT(0, 0), POINT({}, 1))", double(random));
    // Beyond 64 KiB, a document has wider offsets.
    let large = |random: &mut Rng| match random.u8(..10) {
        0 => format!(
            "JSON_OBJECT('a', JSON_ARRAY(REPEAT('x', 70000), -70000, {0}), 'b', {0})",
            document(random, 1)
        ),
        _ => document(random, 0),
    };
    let mut columns = vec![
        column("json", |random| document(random, 3), JSON_TEXT),
        column("json", large, JSON_TEXT),
        column(
            "point",
            point,
            r"IF(@ IS NULL, NULL, JSON_OBJECT('x', ST_X(@), 'y', ST_Y(@),
            'wkb', CONCAT('\\x', LOWER(HEX(ST_AsWKB(@)))), 'srid', NULLIF(ST_SRID(@), 0)))",
        ),
        column(
            "linestring",
            line,
            r"IF(@ IS NULL, NULL, JSON_OBJECT(
            'wkb', CONCAT('\\x', LOWER(HEX(ST_AsWKB(@)))), 'srid', NULL, 'extensions', NULL))",
        ),
    ];
    if s.db.holds("SELECT @@version NOT LIKE '8.%'") {
        let vector =
            |random: &mut Rng| format!("TO_VECTOR('[{}.5, -{}]')", random.u8(..), random.u8(1..));
        columns.insert(0, column("vector(2)", vector, "CAST(FROM_VECTOR(@) AS JSON)"));
    }
    columns
}

/// Some servers leave the line breaks in Base64 unescaped.
const JSON_TEXT: &str = r"REPLACE(CAST(@ AS CHAR), '\n', '\\n')";

/// The rows of `t` by their ids, with each of its columns `c0`, `c1`... put through a field's SQL.
fn expected(s: &Scenario<Mysql>, fields: &[&str]) -> BTreeMap<i64, Value> {
    let field =
        |(n, field): (usize, &&str)| format!(", 'c{n}', {}", field.replace('@', &format!("c{n}")));
    let fields: String = fields.iter().enumerate().map(field).collect();
    let rows = s.db.values(&format!("SELECT JSON_OBJECT('id', id{fields}) FROM t"));
    let rows = rows.iter().map(|row| serde_json::from_str::<Value>(row).unwrap());
    rows.map(|row| (row["id"].as_i64().unwrap(), row)).collect()
}

/// Backfills `t`, and then streams each row by deleting it.
#[track_caller]
fn assert_both_paths_give(s: &Scenario<Mysql>, kinds: &[&str], fields: &[&str]) {
    let rows = expected(s, fields);
    let run = s.start_and_backfill();
    s.sql("DELETE FROM t");
    s.catch_up(&run);
    let records = s.records("t");
    assert!(!rows.is_empty() && records.len() == 3 * rows.len());
    for record in records.iter().filter(|record| record.op() != "-") {
        let image = if record.op() == "r" { record.after() } else { record.before() };
        for (n, kind) in kinds.iter().enumerate() {
            let name = format!("c{n}");
            let (found, wanted) = (&image[&name], &rows[&image["id"].as_i64().unwrap()][&name]);
            assert_eq!(found, wanted, "{kind:.40} in op {} of row {}", record.op(), image["id"]);
        }
    }
    let versions = registry_get(&format!("/subjects/{}-value/versions", s.topic("t")));
    assert!(versions == json!([1]) && !run.log().contains("changed"), "{}", run.log());
}

#[test]
fn every_type() {
    let (s, mut random) = (scenario(), Rng::with_seed(SEED));
    let mut columns: Vec<_> =
        [numbers(), times(), structures(&s), strings()].into_iter().flatten().collect();
    // The binlog lists signs, character sets and labels by a column's place among those of its kind.
    random.shuffle(&mut columns);
    let declared: String =
        columns.iter().enumerate().map(|(n, it)| format!(", c{n} {} NULL", it.0)).collect();
    s.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{declared})"));
    for id in 0..ROWS {
        let mut value =
            |it: &Column| if random.u8(..10) == 0 { "NULL".into() } else { it.1(&mut random) };
        let values: Vec<_> = columns.iter().map(&mut value).collect();
        s.sql(&format!("INSERT INTO t VALUES ({id}, {})", values.join(", ")));
    }
    let (kinds, fields): (Vec<_>, Vec<_>) = columns.iter().map(|it| (&*it.0, it.2)).unzip();
    assert_both_paths_give(&s, &kinds, &fields);
}

/// Each row has 256 code points in every character set. The server stores `?` for those that one lacks.
#[test]
fn every_character_of_every_character_set() {
    let s = scenario();
    let names = s.db.values(
        "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'",
    );
    assert!(names.len() >= 40);
    let declared: String =
        names.iter().enumerate().map(|(n, name)| format!(", c{n} text CHARSET {name}")).collect();
    s.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{declared}) ENGINE = InnoDB"));
    for page in
        (0..0x100).chain([0x100, 0x1F6, 0x200, 0x10FE]).filter(|page| !(0xD8..0xE0).contains(page))
    {
        let characters = (page << 8..(page + 1) << 8).filter_map(char::from_u32);
        // Some character sets have it for the codes that they do not use.
        let text: String = characters.filter(|&it| it != char::REPLACEMENT_CHARACTER).collect();
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        let values: String =
            names.iter().map(|name| format!(", CONVERT(@text USING {name})")).collect();
        s.sql(&format!("SET @text = _utf8mb4 x'{hex}'; INSERT INTO t VALUES ({page}{values})"));
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert_both_paths_give(&s, &names, &vec!["CONVERT(@ USING utf8mb4)"; names.len()]);
}

#[test]
fn partial_updates_give_the_documents_that_the_server_has() {
    let (s, mut random) = (scenario(), Rng::with_seed(SEED));
    let start = r#"JSON_OBJECT('pad', REPEAT('x', 900), 'a', JSON_ARRAY(1, 'two', JSON_OBJECT('k', 3), 4),
                               'b "c"', JSON_OBJECT('é', 1, 'zz', JSON_ARRAY()))"#;
    s.sql("CREATE TABLE t (id int PRIMARY KEY, c0 json, other json, n int, c1 json)");
    let run = s.start_and_backfill();
    s.sql("SET binlog_row_value_options = 'PARTIAL_JSON'");
    let paths = [
        "a[0]",
        "a[2].k",
        "a[2].new",
        "a[last]",
        "a[last-1]",
        "a[9]",
        "a[last-9]",
        "y",
        "long_key",
        r#""b \\"c\\"".é"#,
        r#""b \\"c\\"".zz[0]"#,
        r#""b \\"c\\"".z"#,
    ];
    let mut states = Vec::new();
    for step in 0..ROWS {
        if step % 10 == 0 {
            s.sql(&format!("DELETE FROM t; INSERT INTO t VALUES (1, {start}, NULL, 0, {start}), (2, {start}, '1', 0, NULL)"));
        }
        let mut edit = |name: &str| {
            (0..random.u8(..4)).fold(name.to_owned(), |edited, _| {
                let path = random.choice(paths).unwrap();
                match random.u8(..4) {
                    0 => format!("JSON_REMOVE({edited}, '$.{path}')"),
                    1 => {
                        format!("JSON_REPLACE({edited}, '$.{path}', {})", document(&mut random, 0))
                    }
                    _ => format!("JSON_SET({edited}, '$.{path}', {})", document(&mut random, 1)),
                }
            })
        };
        s.sql(&format!("UPDATE t SET c0 = {}, n = n + 1, c1 = {}", edit("c0"), edit("c1")));
        states.extend(expected(&s, &[JSON_TEXT; 2]).into_values());
    }
    s.catch_up(&run);
    let updates: Vec<_> = s.records("t").into_iter().filter(|record| record.op() == "u").collect();
    assert_eq!(updates.len(), states.len());
    for (update, state) in updates.iter().zip(&states) {
        assert_eq!(
            ["c0", "c1"].map(|name| &update.after()[name]),
            ["c0", "c1"].map(|name| &state[name])
        );
    }
    let mut binlog =
        std::process::Command::new(format!("{}/mysqlbinlog", variable("TEST_MYSQL_BIN")));
    let events = binlog.arg(s.cluster.path("data/binlog.000001")).output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&events).matches("Update_rows_partial").count() > ROWS / 2);
}
