//! Connections that can only read, and that wait for no lock longer than a second.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;

use super::client::{Client, Target};
use crate::model::{Fault, Halt};

const IDLE_MAX: Duration = Duration::from_secs(30);

/// With no expiry, asking for a table's size does not make the server store the answer.
const SESSION: &str = "SET lock_wait_timeout = 1, information_schema_stats_expiry = 0";

pub(crate) const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub(crate) const DEADLOCK: u16 = 1213;

pub(crate) type QueryResult<T> = Result<T, QueryError>;

/// Keeps the server's answer, for the callers to whom some errors are no fault.
pub(crate) enum QueryError {
    Driver(mysql_async::Error),
    Fault(Fault),
}

impl QueryError {
    /// The server's error number and SQLSTATE.
    pub fn answer(&self) -> Option<(u16, &str)> {
        match self {
            Self::Driver(mysql_async::Error::Server(error)) => Some((error.code, &error.state)),
            _ => None,
        }
    }

    pub fn is(&self, codes: &[u16]) -> bool {
        self.answer().is_some_and(|(code, _)| codes.contains(&code))
    }
}

impl From<mysql_async::Error> for QueryError {
    fn from(error: mysql_async::Error) -> Self {
        Self::Driver(error)
    }
}

impl From<Fault> for QueryError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Halt> for QueryError {
    fn from(halt: Halt) -> Self {
        Self::Fault(halt.into())
    }
}

pub(crate) struct Pool {
    pub target: Arc<Target>,
    idle: Mutex<Vec<(Instant, Client)>>,
}

impl Pool {
    pub fn new(target: Arc<Target>) -> Self {
        Self { target, idle: Mutex::default() }
    }

    pub async fn take(&self) -> Result<Client, Fault> {
        let idle = {
            let mut idle = self.idle();
            idle.retain(|(since, _)| since.elapsed() < IDLE_MAX);
            idle.pop()
        };
        if let Some((_, client)) = idle {
            return Ok(client);
        }
        let mut client = Client::connect(&self.target).await?;
        client.execute(SESSION).await?;
        Ok(client)
    }

    /// The connection must hold no transaction and no lock.
    pub fn give_back(&self, client: Client) {
        self.idle().push((Instant::now(), client));
    }

    pub async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> QueryResult<T>,
    ) -> Result<T, Fault> {
        let mut client = self.take().await?;
        let outcome = work(&mut client).await;
        self.finish(client, outcome)
    }

    /// Ends a use of `client`. After an error it is closed, which frees whatever it held.
    pub fn finish<T>(&self, client: Client, outcome: QueryResult<T>) -> Result<T, Fault> {
        match outcome {
            Ok(value) => {
                self.give_back(client);
                Ok(value)
            }
            Err(QueryError::Driver(error)) => Err(self.target.fault(error)),
            Err(QueryError::Fault(fault)) => Err(fault),
        }
    }

    /// Replaces a connection that has rows left to read. The driver would read them all.
    pub async fn cut(&self, client: &mut Client) -> QueryResult<()> {
        let old = std::mem::replace(client, self.take().await?);
        // A plain KILL closes the socket under a thread that is writing to it. With TLS, that thread
        // then writes to the next client that gets the descriptor, and breaks its login.
        match client.conn.query_drop(format!("KILL QUERY {}", old.conn.id())).await {
            // It has ended by itself.
            Err(mysql_async::Error::Server(_)) | Ok(()) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Client)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
