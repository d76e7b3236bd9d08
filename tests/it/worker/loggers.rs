//! The levels of the log change while workers run.

use serde_json::json;

use super::{Worker, ledger};

#[test]
fn a_level_is_set_on_one_worker_or_on_all_that_run() {
    let s = ledger();
    let [first, second] = [(); 2].map(|()| Worker::start(&s, ""));
    let level = |worker: &Worker| worker.get("/admin/loggers")["rowferry"]["level"].take();
    let set = |status, route: &str, level: &str| {
        first.expect(status, "PUT", &format!("/admin/loggers/{route}"), json!({"level": level}))
    };
    let usual = level(&second);
    assert_eq!(set(200, "ROOT", "error"), json!(["librdkafka", "root", "rowferry"]));
    assert_eq!((level(&first), level(&second)), (json!("ERROR"), usual.clone()));
    // Each of these names causes a warning.
    set(200, "unheard", "DEBUG");
    set(200, "rowferry.worker", "WARN");
    set(200, "io.debezium", "DEBUG");
    first.process.wait_for_log("nothing is logged under io.debezium");
    assert!(!first.process.log().contains("unheard"));

    set(404, "root", "LOUD");
    set(204, "rowferry?scope=cluster", "WARN");
    second
        .process
        .wait_until("the level to spread", || level(&first) == "WARN" && level(&second) == "WARN");
    assert_eq!(level(&Worker::start(&s, "")), usual);
}
