//! The operator's commands, and how the tests of other folders run them.

mod check;
mod command_line;
mod import;
mod lifecycle;
mod preview;
mod replay;
mod split_keys;
mod status;
mod tail;
pub mod verify;

use serde_json::Value;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1)";

/// The output of a command that ends with `code`, which must show no value or password.
#[track_caller]
pub fn output_of<D: Database>(
    s: &Scenario<D>,
    command: &str,
    options: &[&str],
    code: i32,
) -> String {
    let process = s.command(command, options);
    process.expect_exit(code);
    let output = process.output();
    assert!(!output.contains(CANARY), "{output}");
    output
}

#[track_caller]
pub fn status<D: Database>(s: &Scenario<D>) -> Value {
    serde_json::from_str(&output_of(s, "status", &["--json"], 0)).unwrap()
}

/// The first status in which the connector is in `state`.
#[track_caller]
pub fn await_state<D: Database>(s: &Scenario<D>, run: &Process, state: &str) -> Value {
    run.wait_for(state, || Some(status(s)).filter(|status| status["state"] == state))
}

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Converter {
    Avro,
    JsonWithSchemas,
    Json,
    String,
}

impl Converter {
    pub const ALL: [Self; 4] = [Self::Avro, Self::JsonWithSchemas, Self::Json, Self::String];

    fn scenario(self, sql: &str) -> Scenario {
        self.set_on(Scenario::new(sql))
    }

    pub fn set_on<D: Database>(self, mut s: Scenario<D>) -> Scenario<D> {
        for side in ["key.converter", "value.converter"].into_iter().filter(|_| self != Self::Avro)
        {
            s.unset(&format!("{side}.schema.registry.url"));
            s.set(side, if self == Self::String { STRING } else { JSON });
            if self == Self::Json {
                s.set(&format!("{side}.schemas.enable"), false);
            }
        }
        s
    }
}

/// Starts `rowferry COMMAND TOPIC …`.
fn on_topic(command: &str, topic: &str, options: &[&str]) -> Process {
    let (broker, registry) = (variable("TEST_KAFKA"), variable("TEST_REGISTRY"));
    let arguments =
        [command, topic, "--bootstrap-servers", &broker, "--schema-registry", &registry];
    Process::rowferry(&[&arguments, options].concat())
}

/// The JSON Lines of a command that ends with this code.
#[track_caller]
pub fn lines(process: &Process, code: i32) -> Vec<Value> {
    process.expect_exit(code);
    process.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Runs `sql` where the connector reads it and sends nothing, and gives the connector's next run.
#[track_caller]
pub fn behind_its_back<D: Database>(s: &mut Scenario<D>, run: Process, sql: &str) -> Process {
    s.catch_up(&run);
    run.stop();
    let deaf = s.set("skipped.operations", "c,u,d,t").start();
    s.sql(sql);
    s.catch_up(&deaf);
    deaf.stop();
    s.unset("skipped.operations").start()
}

/// A table with a large value that updates leave out of the log.
const LARGE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, n int, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t SELECT g, 0, repeat('x', 5000) FROM generate_series(1, 3) g;";
