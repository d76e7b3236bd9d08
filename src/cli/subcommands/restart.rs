//! `restart`: starts a worker's connector again, through Kafka Connect's own routes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::Value;
use ureq::http::Method;

use crate::cli::console::{Console, print_lines};
use crate::cli::failure::Failure;
use crate::cli::options::{SettingChanges, split_setting};
use crate::cli::remote::Remote;
use crate::cli::target::AccessOptions;
use crate::model::{Halt, HaltCode};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A fault that is still there often shows only at the first write.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct RestartArguments {
    /// The connector's name
    #[arg(value_name = "NAME")]
    name: PathBuf,

    #[command(flatten)]
    changes: SettingChanges,

    /// Add an item to one of the connector's lists; can be repeated
    #[arg(long, env = "ROWFERRY_ADD", value_name = "KEY=ITEM")]
    add: Vec<String>,

    /// Give up waiting if the connector does not stream within this time
    #[arg(long, env = "ROWFERRY_WAIT", value_name = "SECONDS", default_value_t = 30)]
    wait: u64,

    #[command(flatten)]
    access: AccessOptions,
}

pub(crate) fn restart(arguments: &RestartArguments, console: &Console) -> Result<(), Failure> {
    let remote = arguments.access.remote(&arguments.name)?.ok_or_else(|| {
        let remedy = "give its name and --worker URL; one that has a file is started with run";
        Halt::bad_config("only a worker's connector can be restarted", remedy)
    })?;
    let mut changes = BTreeMap::from_iter(arguments.changes.to_pairs()?);
    let stored = remote.ask(Method::GET, "config", &Value::Null)?;
    for addition in &arguments.add {
        let (key, item) = split_setting("--add", addition)?;
        let list = changes.entry(key.to_owned()).or_insert(stored[key].as_str().map(str::to_owned));
        let earlier = list.take().filter(|list| !list.trim().is_empty());
        *list = Some(earlier.map_or(item.to_owned(), |earlier| format!("{earlier},{item}")));
    }
    if !changes.is_empty() {
        remote.ask(Method::PATCH, "config", &Value::from_iter(changes))?;
    }
    // Only one of these has an effect, by whether it is paused.
    remote.ask(Method::POST, "restart", &Value::Null)?;
    remote.ask(Method::PUT, "resume", &Value::Null)?;
    await_start(&remote, &arguments.name.to_string_lossy(), Duration::from_secs(arguments.wait))?;
    print_lines(console, [format!("connector {} is running", arguments.name.display())]);
    Ok(())
}

fn await_start(remote: &Remote, name: &str, wait: Duration) -> Result<(), Halt> {
    let (began, mut running_since) = (Instant::now(), None);
    loop {
        let status = remote.ask(Method::GET, "status", &Value::Null)?;
        let task = &status["tasks"][0];
        let (state, trace) = (task["state"].as_str(), task["trace"].as_str());
        match (state, trace) {
            (Some("RUNNING"), None) => {
                if running_since.get_or_insert_with(Instant::now).elapsed() >= SETTLING {
                    return Ok(());
                }
                thread::sleep(POLL_INTERVAL);
            }
            (Some("FAILED"), Some(trace)) => {
                return Err(remote.invocation.word_refusal(&Halt::parse(trace).unworded(name)));
            }
            _ if began.elapsed() < wait => {
                running_since = None;
                thread::sleep(POLL_INTERVAL);
            }
            _ => {
                let why = trace.map(|trace| format!(": {trace}")).unwrap_or_default();
                let cause =
                    format!("the connector does not stream after {} s{why}", wait.as_secs());
                let remedy = "it goes on trying, so watch it with `rowferry status FILE`";
                return Err(Halt::new(
                    HaltCode::NotCaughtUp,
                    cause,
                    remote.invocation.word(remedy),
                ));
            }
        }
    }
}
