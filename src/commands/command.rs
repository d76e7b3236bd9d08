//! A command on one connector, as a value. The CLI runs it, or sends it to a worker, which does.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lifecycle::resync::reset;
use super::lifecycle::retire::Retire;
use super::preview::Preview;
use super::requests::{Receipt, accept_all, accepted_json, send_request, tables_of};
use super::session::{Confirmation, Outcome, Session};
use super::topics::{TopicAccess, TopicCommand};
use super::verify::Verify;
use super::{check, reports, status};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::Request;
use crate::model::{Fault, Halt, Verdict};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Command {
    Check,
    Preview(Preview),
    Status,
    Request(Request),
    /// A backfill of the tables whose rows go to this topic.
    Refill {
        topic: String,
    },
    AcceptAll,
    Verify(Verify),
    Reset(Confirmation),
    Retire(Retire),
    Topic(TopicCommand),
}

impl Command {
    /// What it prints has remedies that are yet to be worded, and so has its halt.
    pub fn run(
        self,
        config: &ConnectorConfig,
        kafka: &KafkaConfig,
        session: &Session<'_>,
    ) -> Result<Outcome, Halt> {
        match self {
            Self::Check => {
                let findings = check(config, kafka)?;
                let is_ok = findings.iter().all(|finding| finding.verdict != Verdict::Fail);
                let json = json!({"ok": is_ok, "checks": findings});
                session.print(json, reports::check_lines(&findings));
                return Ok(Outcome::of(is_ok));
            }
            Self::Preview(preview) => preview.run(config, session)?,
            Self::Status => {
                let report = status(config, kafka, session.supervisor).map_err(|met| {
                    // If it has ended the connector too, its remedy also has to start that again.
                    let ended = session.supervisor.and_then(|it| it.halt());
                    match ended.is_some_and(|ended| ended.code() == met.code()) {
                        true => config.invocation.word_halt(&met),
                        false => met,
                    }
                })?;
                session.print(json!(report), reports::status_lines(&report));
            }
            Self::Request(request) => send(config, kafka, request, session)?,
            Self::Refill { topic } => {
                let tables = tables_of(config, kafka, &topic).map_err(Fault::into_halt)?;
                send(config, kafka, Request::Backfill { tables, filter: None }, session)?;
            }
            Self::AcceptAll => {
                let changes = accept_all(config, kafka, session.supervisor)?;
                let line = |(table, change): &(_, _)| format!("accepted for {table}: {change}");
                let none = changes.is_empty().then(|| "no schema change is waiting".to_owned());
                session.print(accepted_json(&changes), changes.iter().map(line).chain(none));
            }
            Self::Verify(verify) => {
                let keys = session.terminal.rows();
                let summary = verify.run(config, kafka, &session.stop, &session.meter, keys)?;
                session.print(summary.to_json(), summary.to_string().lines().map(str::to_owned));
                session
                    .supervisor
                    .iter()
                    .try_for_each(|it| it.verified(&summary, verify.tables.is_empty()))?;
                return Ok(Outcome::of(summary.is_clean()));
            }
            Self::Reset(confirmation) => return reset(config, kafka, confirmation, session),
            Self::Retire(retire) => retire.run(config, kafka, session).map_err(Fault::into_halt)?,
            Self::Topic(command) => command.run(&TopicAccess::of(config, kafka), session)?,
        }
        Ok(Outcome::Done)
    }

    /// Its verb, if it is going to remove a connector's position.
    pub fn destructive_action(&self) -> Option<&'static str> {
        match self {
            Self::Reset(confirmation) if confirmation.is_given => Some("reset"),
            Self::Retire(retire) if retire.confirmation.is_given => Some("retire"),
            _ => None,
        }
    }

    /// Whether it prints, or copies, the values of rows or keys.
    pub fn gives_rows(&self) -> bool {
        match self {
            Self::Preview(preview) => preview.rows_max > 0,
            Self::Verify(verify) => verify.shows_keys,
            Self::Topic(_) => true,
            _ => false,
        }
    }
}

fn send(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    request: Request,
    session: &Session<'_>,
) -> Result<(), Halt> {
    let receipt = send_request(config, kafka, request, session.supervisor, &session.stop)?;
    let Receipt { request, tables } = &receipt;
    let line = match tables.is_empty() {
        true => format!("{request} requested"),
        false => format!("{request} requested for {}", tables.join(", ")),
    };
    session.print(json!(receipt), [line]);
    Ok(())
}
