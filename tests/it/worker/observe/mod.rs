//! What `rowferry run --listen` serves, and the HTTP server that it shares with the worker.

mod health;
mod metrics;
mod retention;
mod server;
mod uncaptured;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Served {
    pub run: Process,
    /// As `host:port`.
    address: String,
}

struct Answer {
    status: u16,
    /// In lower case.
    headers: String,
    body: String,
}

impl Served {
    /// `settings` go into the server's file, and may override `listeners`.
    #[track_caller]
    pub fn start(s: &Scenario<impl Database>, settings: &str) -> Self {
        let run = spawn(s, settings);
        let address = run.wait_for_log("listening on").rsplit('/').next().unwrap().to_owned();
        Self { run, address }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// `headers` end in `\r\n` each.
    fn request(&self, method_and_path: &str, headers: &str) -> String {
        let host = match headers.contains("Host: ") {
            true => String::new(),
            false => format!("Host: {}\r\n", self.address),
        };
        format!("{method_and_path} HTTP/1.1\r\n{host}{headers}Connection: close\r\n\r\n")
    }

    fn ask(&self, method_and_path: &str, headers: &str) -> Answer {
        exchange(self.connect(), &self.request(method_and_path, headers)).unwrap()
    }

    fn health(&self) -> Value {
        let answer = self.ask("GET /health", "");
        let health = answer.json();
        assert_eq!(answer.status, if health["state"] == "streaming" { 200 } else { 503 });
        health
    }

    #[track_caller]
    fn wait_for_health(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.run.wait_for(what, || Some(self.health()).filter(&holds))
    }

    pub fn metrics(&self) -> String {
        self.ask("GET /metrics", "").body
    }

    /// The one sample of `name` whose labels contain `label`.
    pub fn metric(&self, name: &str, label: &str) -> Option<f64> {
        let (metrics, start) = (self.metrics(), format!("rowferry_{name}{{"));
        let mut lines = metrics.lines().filter(|l| l.starts_with(&start) && l.contains(label));
        let value = lines.next()?.rsplit(' ').next().unwrap().parse().unwrap();
        assert_eq!(lines.next(), None);
        Some(value)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, label: &str, holds: impl Fn(f64) -> bool) {
        self.run.wait_until(name, || self.metric(name, label).is_some_and(&holds));
    }
}

fn spawn(s: &Scenario<impl Database>, settings: &str) -> Process {
    let default = if settings.contains("listeners=") { "" } else { "listeners=http://127.0.0.1:0" };
    s.command("run", &["--http-config", &s.file(&format!("{default}\n{settings}"))])
}

/// `None` if the connection ends with no answer.
fn exchange(mut stream: impl Read + Write, request: &str) -> Option<Answer> {
    stream.write_all(request.as_bytes()).ok()?;
    let mut text = String::new();
    stream.read_to_string(&mut text).ok()?;
    assert!(!text.contains(CANARY), "an answer shows a row value or a password:\n{text}");
    let (head, body) = text.split_once("\r\n\r\n")?;
    let status = head.split(' ').nth(1)?.parse().ok()?;
    Some(Answer { status, headers: head.to_lowercase(), body: body.to_owned() })
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// The message of an error in Connect's form.
    #[track_caller]
    fn expect_error(&self, status: u16) -> String {
        assert_eq!((self.status, &self.json()["error_code"]), (status, &status.into()));
        assert!(self.headers.contains("content-type: application/json"));
        self.json()["message"].as_str().unwrap().to_owned()
    }
}
