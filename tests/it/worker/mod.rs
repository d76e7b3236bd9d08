//! `rowferry worker`, through its REST API.

mod api;
mod attention;
mod cluster;
mod commands;
mod files;
mod loggers;
pub mod observe;
mod offsets;
mod remedies;
mod resources;
mod secret_stores;
mod secrets;
mod starting;

use std::fs;

use serde_json::{Value, json};
use ureq::http::Request;

use crate::harness::{CANARY, Database, Process, Scenario, assert_ledger, variable};

const LEDGER: &str = "CREATE TABLE ledger (id int PRIMARY KEY)";

/// A worker of the group that is named after a scenario, so that its topics go with that.
struct Worker {
    process: Process,
    /// Its `worker_id`.
    id: String,
}

impl Worker {
    /// Later lines of the worker file replace earlier ones.
    fn spawn(s: &Scenario<impl Database>, lines: &str, files: &[&str]) -> Process {
        // No worker loses its place to a starved machine, unless a test asks for a short session.
        let usual = format!(
            "bootstrap.servers={}\ngroup.id={}\nlisteners=http://127.0.0.1:0\nsession.timeout.ms=120000",
            variable("TEST_KAFKA"),
            s.name
        );
        let key = |line: &str| line.trim().split('=').next().map(str::to_owned);
        let kept = usual.lines().filter(|usual| lines.lines().all(|line| key(line) != key(usual)));
        let file = s.file(&kept.chain(lines.lines()).collect::<Vec<_>>().join("\n"));
        Process::rowferry(&[&["worker", &file], files].concat())
    }

    #[track_caller]
    fn start(s: &Scenario<impl Database>, lines: &str) -> Self {
        Self::ready(Self::spawn(s, lines, &[]))
    }

    #[track_caller]
    fn ready(process: Process) -> Self {
        let line = process.wait_for_log("worker is ready");
        let id = line.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap().to_owned();
        Self { process, id }
    }

    /// The status and the body. No answer may show a password.
    #[track_caller]
    fn ask(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        ask(&self.id, method, path, &if body.is_null() { String::new() } else { body.to_string() })
    }

    #[track_caller]
    fn expect(&self, status: u16, method: &str, path: &str, body: Value) -> Value {
        let (found, answer) = self.ask(method, path, &body);
        assert_eq!(found, status, "{method} {path}: {answer}");
        answer
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, Value::Null)
    }

    /// A request with no body, to one of the scenario's connector's routes.
    #[track_caller]
    fn tell(&self, status: u16, method: &str, s: &Scenario<impl Database>, route: &str) -> Value {
        self.expect(status, method, &path(s, route), Value::Null)
    }

    #[track_caller]
    fn refusal(&self, status: u16, method: &str, path: &str, body: Value) -> String {
        let answer = self.expect(status, method, path, body);
        assert_eq!(answer["error_code"], status);
        answer["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn create(&self, s: &Scenario<impl Database>) {
        self.expect(201, "POST", "/connectors", definition(s));
    }

    /// Waits until the task, or a connector that has none, is in this state, and gives its status.
    #[track_caller]
    fn await_state(&self, s: &Scenario<impl Database>, state: &str) -> Value {
        self.process.wait_for(&format!("{} to be {state}", s.name), || {
            let status = self.get(&path(s, "/status"));
            let part = status["tasks"].get(0).unwrap_or(&status["connector"]);
            assert!(part["state"] != "FAILED" || state == "FAILED", "{status}");
            (part["state"] == state).then(|| part.clone())
        })
    }

    /// How often the scenario's connector has begun to stream here.
    fn starts(&self, s: &Scenario<impl Database>) -> usize {
        let is_start = |line: &&str| line.contains("streaming from") && line.contains(&s.name);
        self.process.log().lines().filter(is_start).count()
    }

    /// Everything that has been written is in the topic, once.
    #[track_caller]
    fn assert_ledger(&self, s: &Scenario<impl Database>) {
        s.catch_up(&self.process);
        assert_ledger(&s.records("ledger"), &s.rows("ledger"));
    }
}

#[track_caller]
fn ask(address: &str, method: &str, path: &str, body: &str) -> (u16, Value) {
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
    let request = Request::builder().method(method).uri(format!("http://{address}{path}"));
    let request = request.header("Content-Type", "application/json").body(body).unwrap();
    let mut response = agent.new_agent().run(request).unwrap();
    let text = response.body_mut().read_to_string().unwrap();
    assert!(!text.contains(CANARY), "{method} {path} shows a secret: {text}");
    let body = if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() };
    (response.status().as_u16(), body)
}

/// A scenario whose ledger holds only what is written once its connector runs.
fn ledger() -> Scenario {
    let mut s = Scenario::new(LEDGER);
    s.set("snapshot.mode", "no_data");
    s
}

fn path(s: &Scenario<impl Database>, route: &str) -> String {
    format!("/connectors/{}{route}", s.name)
}

fn definition(s: &Scenario<impl Database>) -> Value {
    serde_json::from_slice(&fs::read(s.connector_file()).unwrap()).unwrap()
}

fn config_with(s: &Scenario<impl Database>, key: &str, value: &str) -> Value {
    let mut config = definition(s)["config"].take();
    config[key] = json!(value);
    config
}

fn config_topic(s: &Scenario<impl Database>) -> String {
    format!("rowferry.{}.configs", s.name)
}
