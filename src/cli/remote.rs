//! A connector on a worker: sends it a command, and shows what comes back.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tracing::Level;
use ureq::http::{Method, Request};

use crate::commands::{Command, Outcome, Session, unwritable};
use crate::config::RegistryAddress;
use crate::model::{Fault, Halt, HaltCode, Invocation};
use crate::net::HttpClient;
use crate::worker::{Call, Frame};

/// Longer than a worker that is starting, or busy, takes to say so.
const SILENCE_MAX: Duration = Duration::from_secs(60);
const REFUSAL_BYTES_MAX: u64 = 64 << 10;

pub(super) struct Remote {
    name: String,
    address: RegistryAddress,
    client: HttpClient,
    pub invocation: Invocation,
}

impl Remote {
    pub fn new(name: String, address: RegistryAddress, invocation: Invocation) -> Self {
        let server = format!("the worker at {}", address.url);
        let client = HttpClient::new(server, SILENCE_MAX, &address.tls).with_endless_answers();
        Self { name, address, client, invocation }
    }

    pub fn run(&self, command: Command, session: &Session<'_>) -> Result<Outcome, Halt> {
        // A closed pipe must change neither its verdict nor its repair.
        let outlasts_pipe = matches!(command, Command::Verify(_));
        let call = json!(Call { command, as_json: session.as_json });
        let answer = BufReader::new(self.open(Method::POST, "commands", &call)?);
        let mut rows = session.terminal.rows();
        for line in answer.lines().map_while(Result::ok) {
            // A later release may send more kinds.
            let Ok(frame) = serde_json::from_str(&line) else { continue };
            match frame {
                Frame::Output(output) => session.terminal.print(output),
                Frame::Rows(lines) => match rows.write_all(lines.as_bytes()).map_err(unwritable) {
                    Err(Fault::Stopped) if !outlasts_pipe => return Ok(Outcome::Done),
                    Ok(()) | Err(Fault::Stopped) => {}
                    Err(fault) => return Err(fault.into_halt()),
                },
                Frame::Log { level, message } => self.log(&level, &message),
                Frame::Progress { stage, done, total } => {
                    session.meter.begin(stage, total);
                    session.meter.advance(done.try_into().unwrap_or_default());
                }
                Frame::End(outcome) => return outcome.map_err(Halt::from),
            }
            if session.stop.is_stopped() {
                return Ok(Outcome::Done);
            }
        }
        let cause = format!("{} broke off before the command had ended", self.client.server());
        Err(Halt::new(HaltCode::RetriesExhausted, cause, "run the command again"))
    }

    /// Calls one of Kafka Connect's routes for the connector.
    pub fn ask(&self, method: Method, route: &str, body: &Value) -> Result<Value, Halt> {
        Ok(serde_json::from_reader(self.open(method, route, body)?).unwrap_or_default())
    }

    fn log(&self, level: &str, message: &str) {
        let message = self.invocation.word(message);
        match level.parse() {
            Ok(Level::ERROR) => tracing::error!("{message}"),
            Ok(Level::WARN) => tracing::warn!("{message}"),
            _ => tracing::info!("{message}"),
        }
    }

    fn open(&self, method: Method, route: &str, body: &Value) -> Result<impl Read + use<>, Halt> {
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC);
        let url = format!("{}/connectors/{name}/{route}", self.address.url);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = self.address.json_request(Request::builder().method(method).uri(url));
        let (status, answer) = self.client.open(request.body(body)).map_err(Fault::into_halt)?;
        if (200..300).contains(&status) {
            return Ok(answer);
        }
        let refusal: Value =
            serde_json::from_reader(answer.take(REFUSAL_BYTES_MAX)).unwrap_or_default();
        Err(self.refusal(status, refusal["message"].as_str().unwrap_or("it gives no reason")))
    }

    fn refusal(&self, status: u16, message: &str) -> Halt {
        let (code, remedy) = match status {
            401 => (HaltCode::AuthFailed, "give --user USER:PASSWORD, or --user-file FILE"),
            403 => (HaltCode::PermissionDenied, "do as it says"),
            404 if message.starts_with("Connector") => (
                HaltCode::BadConfig,
                "check the name; a connector that has been deleted is reached by its file",
            ),
            400 => (HaltCode::BadConfig, "correct that, then try again"),
            409 | 500.. => (HaltCode::RetriesExhausted, "try again"),
            _ => {
                (HaltCode::BadConfig, "give --worker the URL of a rowferry worker of this release")
            }
        };
        let (server, message) = (self.client.server(), message.trim_end_matches('.'));
        Halt::new(code, format!("{server} refuses (HTTP {status}): {message}"), remedy)
    }
}
