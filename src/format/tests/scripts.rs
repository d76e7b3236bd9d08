//! Scripted transforms: what they refuse, and where Debezium's task would fail.

use super::transforms::lines;
use super::*;

const GROOVY: &str = "jsr223.groovy";
const JAVASCRIPT: &str = "jsr223.graal.js";

fn filter(language: &str, condition: &str) -> Result<ConnectorConfig, crate::config::ConfigError> {
    let others = [
        ("transforms.0.language", language),
        ("transforms.0.condition", condition),
        ("column.mask.with.3.chars", "public.t.secret"),
    ];
    ConnectorConfig::with_chain(&["io.debezium.transforms.Filter"], &others)
}

/// Whether the filter keeps the insert of a row with this `s` and `n`.
fn keeps(encoder: &mut Encoder, [s, n]: [&str; 2]) -> Result<bool, Fault> {
    let columns = [("s", "text", -1), ("n", "numeric", numeric(30, 2)), ("secret", "text", -1)];
    let table = table(columns.map(|(name, kind, modifier)| nullable(name, kind, modifier)));
    let records = encode(encoder, &table, &insert(&["1", s, n, "canary"]))?;
    Ok(!lines(&records).is_empty())
}

#[test]
fn what_an_expression_may_not_have_is_refused_by_name() {
    let deep = format!("{}true{}", "(".repeat(100), ")".repeat(100));
    let long = ["value.op == 'c'"; 200].join(" || ");
    for (language, condition, what) in [
        (GROOVY, "value.after.s.tokenize(',')", "the method tokenize"),
        (GROOVY, "System.exit(1)", "the method exit"),
        (GROOVY, "record.op == 'c'", "the variable record"),
        (GROOVY, "value.after.n * 2 > 3", "the operator *"),
        (GROOVY, "value.after.s ?: true", "the sign ?:"),
        (GROOVY, "if (value.op == 'c') { true } else { false }", "the sign {"),
        (GROOVY, "def a = 1", "more or less than one expression"),
        (GROOVY, "value.op == \"${topic}\"", "a $ in double quotes"),
        (GROOVY, "value.op === 'c'", "===, which in Groovy"),
        (GROOVY, "value.op == 'c", "a string that is not closed"),
        (GROOVY, "value.op ==~ /(/", "a pattern that is not a regular"),
        (GROOVY, &deep, "more or less than one expression, or one that is nested too deeply"),
        (GROOVY, &long, "over 400 signs"),
        (GROOVY, "key.id == 010", "the number 010"),
        (JAVASCRIPT, "key.id > -07", "the number 07"),
        (JAVASCRIPT, "value.op in ['c']", "the operator in"),
        (JAVASCRIPT, "parseInt(value.after.s) > 1", "the function parseInt"),
    ] {
        let error = filter(language, condition).expect_err(condition);
        let start = format!("transforms.0.condition has {what}");
        assert!(matches!(error.errors(), [only] if only.starts_with(&start)), "{error}");
    }
    assert!(filter("wasm.chicory", "file:a.wasm").is_err());
}

#[test]
fn the_longest_expressions_fit_the_stack() {
    let members = format!("value{} == null", ".s".repeat(60));
    let sum = format!("topic{} != ''", " + topic".repeat(60));
    let nested = format!("{}true{}", "!(".repeat(60), ")".repeat(60));
    let choices = format!("{}true", "key.id == 0 ? false : ".repeat(55));
    for (condition, is_kept) in
        [(members, None), (sum, Some(true)), (nested, Some(true)), (choices, Some(true))]
    {
        let mut encoder = encoder_for(&filter(GROOVY, &condition).unwrap());
        assert_eq!(keeps(&mut encoder, ["a", "1"]).ok(), is_kept);
    }
}

#[test]
fn one_encoder_judges_each_row_by_its_own_values() {
    let big = "1234567890123456789";
    let rows =
        [["a", "0.01"], [NULL, NULL], ["", big], ["b", "-5"], ["a", "1234567890123456789.01"]];
    for (language, condition, expected) in [
        (GROOVY, "value.after.n < 0", [false, true, false, true, false]),
        (JAVASCRIPT, "value.after.n < 0", [false, false, false, true, false]),
        (GROOVY, "value.after.n == 1234567890123456789", [false, false, true, false, false]),
        (GROOVY, "value.after.n == 0.01 || !value.after.s", [true, true, true, false, false]),
        (GROOVY, "value.after.s in [null, 'b']", [false, true, false, true, false]),
        (JAVASCRIPT, "value.after.s?.length > 0", [true, false, false, true, true]),
        (
            JAVASCRIPT,
            "value.after.s === null && value.after.no !== null && value.after.no == null",
            [false, true, false, false, false],
        ),
        (GROOVY, "!!value.after.s", [true, false, false, true, true]),
        (
            JAVASCRIPT,
            "! !value.after.s === !(!value.after.s) && !!!value.after.s",
            [false, true, true, false, false],
        ),
        (GROOVY, "value.after.n == 1e-02", [true, false, false, false, false]),
        (GROOVY, "value.before?.s.toString() == 'null'", [true; 5]),
        (
            GROOVY,
            "value.after.s?.equalsIgnoreCase('A') == null",
            [false, true, false, false, false],
        ),
        (JAVASCRIPT, "value.before?.s.length == null", [true; 5]),
        (
            JAVASCRIPT,
            "'x' + (value.after.s && value.after.no) == 'xundefined'",
            [true, false, false, true, true],
        ),
        (JAVASCRIPT, "value.before?.s !== value.after.s && null !== value.after.no", [true; 5]),
        (JAVASCRIPT, "value.before?.s === value.after.no && ![null].includes(value.no)", [true; 5]),
        (GROOVY, "value.after.secret.startsWith('can')", [false; 5]),
    ] {
        let mut encoder = encoder_for(&filter(language, condition).unwrap());
        for _ in 0..2 {
            assert_eq!(rows.map(|row| keeps(&mut encoder, row).unwrap()), expected, "{condition}");
        }
    }
}

#[test]
fn an_expression_that_has_no_answer_halts_and_drops_nothing() {
    for (language, condition, cause) in [
        (GROOVY, "value.before.s == 'a'", "takes the field s of a null"),
        (GROOVY, "value.after.s.startsWith('a')", "takes a method of a null"),
        (GROOVY, "value.before?.s.trim() == 'a'", "takes a method of a null"),
        (GROOVY, "value.after.absent == 1", "it has no field absent"),
        (GROOVY, "value.after.id == '1'", "compares values of different types"),
        (GROOVY, "value.after.secret", "is neither true nor false"),
        (GROOVY, "value.after.id % 0 == 1", "is a divisor of zero"),
    ] {
        let mut encoder = encoder_for(&filter(language, condition).unwrap());
        let halt = halt(keeps(&mut encoder, [NULL, "1"]));
        assert!(halt.cause().contains(cause) && halt.cause().contains("public.t"), "{halt}");
    }
}
