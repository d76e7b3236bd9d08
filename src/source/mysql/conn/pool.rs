//! A pool of connections that can only read, and that wait for no lock longer than a second.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::client::{Client, QueryResult};
use super::target::Target;
use crate::model::Fault;
use crate::runtime::lock;
use crate::source::driver::idle::{CONNECTION_IDLE_MAX, TURN_PATIENCE};

/// With no expiry, asking for a table's size does not make the server store the answer.
const SESSION: &str = "SET lock_wait_timeout = 1, information_schema_stats_expiry = 0";
const MARIADB_SESSION: &str = "SET lock_wait_timeout = 1";

pub(crate) struct Pool {
    pub target: Arc<Target>,
    idle: Mutex<Vec<(Instant, Client)>>,
    /// Has short queries follow one another on one connection.
    turn: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn new(target: Arc<Target>) -> Self {
        Self { target, idle: Mutex::default(), turn: Default::default() }
    }

    pub async fn take(&self) -> Result<Client, Fault> {
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|(since, _)| since.elapsed() < CONNECTION_IDLE_MAX);
            idle.pop()
        };
        if let Some((_, client)) = idle {
            return Ok(client);
        }
        let mut client = Client::connect(&self.target).await?;
        client.execute(if client.is_mariadb { MARIADB_SESSION } else { SESSION }).await?;
        Ok(client)
    }

    /// The connection must hold no transaction and no lock.
    pub fn give_back(&self, client: Client) {
        lock(&self.idle).push((Instant::now(), client));
    }

    pub async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> QueryResult<T>,
    ) -> Result<T, Fault> {
        let _turn = tokio::time::timeout(TURN_PATIENCE, self.turn.lock()).await;
        let mut client = self.take().await?;
        // After an error the connection is closed, which frees whatever it held.
        let value = work(&mut client).await?;
        self.give_back(client);
        Ok(value)
    }

    /// Replaces a connection that is in the middle of a statement, and ends that statement.
    pub async fn cut(&self, client: &mut Client) -> QueryResult<()> {
        let old = std::mem::replace(client, self.take().await?);
        // A plain KILL closes the socket under a thread that is writing to it. With TLS, that thread
        // then writes to the next client that gets the descriptor, and breaks its login.
        match client.execute(&format!("KILL QUERY {}", old.id)).await {
            // It has ended by itself.
            Err(error) if error.answer().is_some() => Ok(()),
            killed => killed,
        }
    }
}
