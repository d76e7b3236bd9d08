//! `preview` shows what a run would write, with only the database at hand.

use serde_json::json;

use super::*;

fn preview(s: &Scenario, options: &[&str]) -> Process {
    Process::rowferry(&[&["preview", &s.connector_file()], options].concat())
}

#[track_caller]
fn tables(s: &Scenario, options: &[&str]) -> Vec<Value> {
    let process = preview(s, &[options, &["--json"]].concat());
    process.expect_exit(0);
    process.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_shows_the_topics_schemas_and_records_that_a_run_then_gives() {
    let mut s = Scenario::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE unused (id int PRIMARY KEY);
         INSERT INTO t SELECT generate_series(9, 1, -1), '{CANARY}'"
    ));
    let registry = s.closed_proxy(Server::Registry);
    let [t, unused] = &tables(&s, &["--rows", "2"])[..] else { panic!("two tables") };
    assert_eq!(unused["schemas"].as_object().unwrap().len(), 2);
    assert_eq!(unused["records"], json!([]));
    s.assert_nothing_created();

    registry.resume();
    s.start_and_backfill().stop();
    assert_eq!(t["topic"], s.topic("t"));
    let (shown, sent) = (t["records"].as_array().unwrap(), s.records("t"));
    assert_eq!(shown.len(), 2);
    for (shown, sent) in shown.iter().zip(&sent) {
        assert_eq!((&shown["key"], &shown["value"]["after"]), (&sent.key, sent.after()));
    }
    for (subject, schema) in t["schemas"].as_object().unwrap() {
        let latest = registry_get(&format!("/subjects/{subject}/versions/latest"));
        assert_eq!(
            *schema,
            serde_json::from_str::<Value>(latest["schema"].as_str().unwrap()).unwrap()
        );
    }
}

#[test]
fn it_needs_no_logical_log_and_no_publication_that_it_could_create() {
    let mut s = Scenario::on(Cluster::private(&["wal_level = replica"]), TABLE);
    s.set("publication.autocreate.mode", "disabled");
    s.set("value.converter", "org.apache.kafka.connect.json.JsonConverter");
    let value = &tables(&s, &[])[0]["records"][0]["value"];
    assert_eq!(value["payload"]["after"], json!({"id": 1, "v": null}));

    let text = preview(&s, &["--table", "public.t"]);
    text.expect_exit(0);
    assert!(text.output().contains(r#"key   {"id":1}"#), "{}", text.output());
    assert!(
        preview(&s, &["--table", "public.u"]).expect_refusal("bad-config").contains("public.u")
    );
}

#[test]
fn it_hides_what_the_publication_hides() {
    let s = Scenario::on(Cluster::newest(&[]), TABLE);
    s.sql("INSERT INTO t VALUES (2, 'hidden'); CREATE PUBLICATION dbz_publication FOR TABLE t (id) WHERE (id > 1)");
    assert_eq!(tables(&s, &[])[0]["records"][0]["value"]["after"], json!({"id": 2}));
}
