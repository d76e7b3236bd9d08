//! Runs a command of the CLI on a connector, whose settings and secrets so stay in the worker.
//!
//! The answer streams for as long as the command runs, and the command stops if its caller leaves.

pub(crate) mod protocol;
mod relay;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::json;
use tokio::sync::mpsc::{self, Receiver};

use self::protocol::{Call, Frame};
use self::relay::Relay;
use super::failure::{find, parse};
use super::settings::resolve;
use super::supervised::Supervised;
use super::verify::VerifyGuard;
use super::{Answer, Api, Shared};
use crate::commands::{Command, Meter, Session, Stage};
use crate::config::conceal;
use crate::model::Halt;
use crate::runtime::{StopHandle, spawn};
use crate::worker::cluster::{Node, catch_panic};
use crate::worker::http::ApiError;

/// A command can last for hours, so these are counted apart from the API's calls.
pub(super) const COMMANDS_MAX: usize = 8;
const FRAMES_WAITING_MAX: usize = 16;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// Dropping it, as the server does when the caller leaves, stops the command.
struct Answering {
    frames: Receiver<Frame>,
    meter: Meter,
    stop: StopHandle,
    /// For the log, while a command that destroys something has not ended.
    unfinished: Option<String>,
}

pub(super) async fn run(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = "that this release of the rowferry command sends; use the worker's release";
    let (call, own) = (parse(&body, form)?, api.clone());
    api.call(move |node| begin(own, node.clone(), name, call)).await
}

fn begin(api: Arc<Api>, node: Arc<Node>, name: String, call: Call) -> Answer {
    let Call { command, as_json } = call;
    let settings = Arc::new(find(&node.configs.values(), &name)?.settings);
    let (mut config, kafka) = resolve(&node, &name)?;
    // The caller words the remedies, as only it knows its own URL and options.
    config.invocation.connector = Some("FILE".to_owned());
    config.invocation.options.clear();
    check_allowed(&node, &command)?;
    let permit = api.commands.clone().try_acquire_owned().map_err(|_| {
        let message = format!("This worker is running {COMMANDS_MAX} commands; wait for one.");
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message)
    })?;
    let compares = matches!(command, Command::Verify(_));
    let action = command.destructive_action();
    let turn = compares.then(|| VerifyGuard::take(api)).transpose()?;

    let (frames, inbox) = mpsc::channel(FRAMES_WAITING_MAX);
    let (stop, meter) = (StopHandle::default(), Meter::default());
    let unfinished = action.map(|action| format!("the command to {action} connector {name}"));
    let answering =
        Answering { frames: inbox, meter: meter.clone(), stop: stop.clone(), unfinished };
    let work = move || {
        let (relay, supervised) =
            (Relay { frames, settings }, Supervised { node: &node, name: &name });
        let session =
            Session { terminal: &relay, supervisor: Some(&supervised), as_json, stop, meter };
        // The command's own log goes to its caller alone.
        action.inspect(|action| tracing::warn!("a command is to {action} connector {name}"));
        let end = relay.clone().run(|| catch_panic(|| command.run(&config, &kafka, &session)));
        if let (Some(action), Frame::End(Err(halt))) = (action, &end) {
            tracing::warn!("the command to {action} connector {name} has failed: {}", halt.cause);
        }
        // Before the end shows, so that whoever has waited for it can begin the next.
        drop((permit, turn));
        let _ = relay.send(end);
    };
    spawn("command", work).map_err(Halt::no_thread)?;
    let body = Body::from_stream(futures_util::stream::unfold(answering, Answering::next_line));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

fn check_allowed(node: &Node, command: &Command) -> Result<(), ApiError> {
    let config = &node.config;
    let own = [&config.config_topic, &config.status_topic].map(|topic| topic.name.as_str());
    let message = match command {
        _ if command.gives_rows() && !config.shows_rows => {
            "This worker gives out no rows or keys. Set rest.show.rows=true in its file, or give \
             the command the connector's file in place of --worker."
        }
        // The config topic has every connector's secrets.
        Command::Topic(command) if command.topics().iter().any(|topic| own.contains(topic)) => {
            "The worker's storage topics cannot be read or written by a command."
        }
        _ => return Ok(()),
    };
    Err(ApiError::new(StatusCode::FORBIDDEN, message))
}

impl Answering {
    async fn next_line(mut self) -> Option<(Result<String, Infallible>, Self)> {
        let frame = match tokio::time::timeout(PROGRESS_INTERVAL, self.frames.recv()).await {
            Ok(frame) => frame?,
            Err(_) => {
                let Stage { name, done, total } = self.meter.stage();
                Frame::Progress { stage: conceal(&name).into_owned(), done, total }
            }
        };
        self.unfinished.take_if(|_| matches!(frame, Frame::End(_)));
        Some((Ok(format!("{}\n", json!(frame))), self))
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.stop.stop();
        if let Some(command) = &self.unfinished {
            tracing::warn!("{command} is told to stop, as its caller has left");
        }
    }
}
