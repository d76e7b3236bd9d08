//! Runs the user's own statements: `database.initial.statements` and `heartbeat.action.query`.
//!
//! A server's message may quote a row or a statement, so only its SQLSTATE is passed on.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Secret;
use crate::model::{Fault, Halt};

/// Why a statement of the user's failed.
pub(crate) enum Failure {
    Refused { state: String },
    Fault(Fault),
}

/// A connection, as far as these statements need one.
pub(crate) trait UserSession: Sized + Send {
    type Target: Send + Sync;

    /// Logs in, and runs the initial statements. None of rowferry's settings are made.
    fn open_plain(target: &Arc<Self::Target>) -> impl Future<Output = Result<Self, Fault>> + Send;

    fn run(&mut self, statement: &str) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Leaves no transaction open.
pub(crate) async fn run_initial(
    session: &mut impl UserSession,
    statements: &[Secret],
) -> Result<(), Fault> {
    if statements.is_empty() {
        return Ok(());
    }
    let all = ["BEGIN"].into_iter().chain(statements.iter().map(Secret::expose)).chain(["COMMIT"]);
    for (number, statement) in Vec::from_iter(all).into_iter().enumerate() {
        match session.run(statement).await {
            Ok(()) => {}
            Err(Failure::Fault(fault)) => return Err(fault),
            Err(Failure::Refused { state }) => {
                let number = number.clamp(1, statements.len());
                let cause = format!(
                    "the database refuses statement {number} of database.initial.statements (SQLSTATE {state})"
                );
                let remedy = "run it as the connector's user to see why, and mend or remove it";
                return Err(Halt::bad_config(cause, remedy).into());
            }
        }
    }
    Ok(())
}

/// Never ends. A failure costs only that heartbeat's write, and is logged when it is new.
pub(crate) async fn repeat<S: UserSession>(
    target: Arc<S::Target>,
    action: Secret,
    pause: Duration,
) {
    let (mut kept, mut last_failure) = (None::<S>, None);
    loop {
        let attempt = async {
            let mut session = match kept.take() {
                Some(session) => session,
                None => S::open_plain(&target).await.map_err(Failure::Fault)?,
            };
            session.run(action.expose()).await?;
            Ok(kept.replace(session))
        };
        let failure = attempt.await.err().map(|failure| match failure {
            Failure::Refused { state } => format!("the database refuses it (SQLSTATE {state})"),
            Failure::Fault(fault) => fault.to_string(),
        });
        if let Some(why) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("heartbeat.action.query fails, while the stream goes on: {why}");
        }
        last_failure = failure;
        tokio::time::sleep(pause).await;
    }
}
