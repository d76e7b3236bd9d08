//! Each limit on a configuration's size, and input that once took quadratic time.

use std::fs;

use super::*;
use crate::config::syntax::{file, pattern, properties, providers, rewrite};

fn refusal(settings: &[(&str, &str)]) -> String {
    ConnectorConfig::minimal_with(settings).unwrap_err().to_string()
}

#[test]
fn a_file_or_a_referenced_value_over_16_mib_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large");
    fs::File::create(&path).unwrap().set_len((16 << 20) + 1).unwrap();
    assert!(
        ConnectorConfig::from_file(&path).unwrap_err().to_string().contains("it is over 16 MiB")
    );
    let reference = format!("${{directory:{}:large}}", folder.path().display());
    assert!(refusal(&[("unused", &reference)]).contains("it is over 16 MiB"));
    fs::write(&path, "0".repeat(1 << 16)).unwrap();
    assert!(refusal(&[("unused", &reference.repeat(257))]).contains("give over 16 MiB"));
}

#[test]
fn too_many_settings_patterns_or_transforms_are_refused() {
    let keys = |count| (0..count).map(|n: u32| (n.to_string(), String::new())).collect();
    assert_eq!(file::merge(keys(20_000)).1, [""; 0]);
    assert!(file::merge(keys(20_001)).1[0].contains("over 20000 settings"));
    for (key, count, expected) in [
        ("table.include.list", 50_001, "has over 50000 patterns"),
        ("column.truncate.to.1.chars", 50_001, "has over 50000 patterns"),
        ("transforms", 1001, "lists over 1000 aliases"),
        ("predicates", 1001, "lists over 1000 aliases"),
    ] {
        assert!(
            refusal(&[(key, &"a,".repeat(count))]).contains(&format!("{key} {expected}")),
            "{key}"
        );
    }
}

#[test]
fn what_is_nested_or_repeated_past_its_limit_is_refused() {
    let nested = |depth| format!(r#"{{"a": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let fault = |depth| file::parse_connectors(nested(depth).as_bytes(), "json").err();
    assert_eq!(fault(126), None);
    assert!(fault(127).unwrap().contains("recursion limit"));
    assert!(DateFormat::parse(&"y".repeat(65_535)).is_ok());
    assert!(DateFormat::parse(&"y".repeat(65_536)).is_err());
    let groups = |depth| Pattern::new(&("(".repeat(depth) + &")".repeat(depth)));
    assert!(groups(62).is_ok() && groups(63).is_err());
    assert!(Pattern::new(r"\p{L}{60000}").is_err());
}

#[test]
fn a_pattern_that_repeats_without_end_is_refused() {
    assert!(Pattern::new(r"((?:(?=a)|\b){256}){256}").is_ok());
    for source in [r"((?:(?=a)|\b){256}){257}", "(?=a)((a{99999999999}){99999999999}){99999999999}"]
    {
        assert!(Pattern::new(source).unwrap_err().contains("over 65536 times"), "{source}");
        assert!(rewrite::ExactPattern::new(source).is_err(), "{source}");
    }
}

/// As much as the REST API takes. In quadratic time, each of these would run for many minutes.
#[test]
fn a_megabyte_of_one_construct_is_read_in_one_pass() {
    let many = |text: &str| text.repeat((1 << 20) / text.len());
    let pairs = properties::parse(&format!("a={}", many("\\\\\\\n"))).unwrap();
    assert_eq!(pairs[0].1, "\\".repeat(1 << 18));
    assert!(!providers::is_reference(&(many("${") + "}")));
    assert_eq!(pattern::translate(&many(r"\p{")), many(r"\p{"));
    let settings = Settings::from([("unused".to_owned(), many("pass"))]);
    assert!(mask(&settings) == settings);
    let config = ConnectorConfig::minimal_with(&[(&many("k"), "1")]).unwrap();
    assert!(
        config.warnings().iter().any(|text| text.ends_with("is not a setting, and is ignored"))
    );
}
