//! Runs catalog queries from the binlog's thread, which blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::Client;
use super::pool::Pool;
use crate::model::Fault;
use crate::source::driver::blocking::Waiter;
use crate::source::driver::idle::CONNECTION_IDLE_MAX;

/// Its queries take no table's lock, so one that takes this long is not going to be answered.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct BlockingClient {
    pub pool: Arc<Pool>,
    pub waiter: Waiter<Fault>,
    /// Unlike the pool's, it waits out a lock on a table's definition. It is closed while idle.
    pub own: Option<(Instant, Client)>,
}

impl BlockingClient {
    pub fn query<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut client = match self.own.take() {
            Some((_, client)) => client,
            None => self.wait(Client::connect(&self.pool.target))?,
        };
        let answer = self.wait(work(&mut client));
        self.own = Some((Instant::now(), client));
        answer
    }

    /// For a query that is repeated for ever, and would keep a connection open.
    pub fn query_in_pool<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.wait(self.pool.with(async |client| Ok(work(client).await?)))
    }

    pub fn close_idle(&mut self) {
        self.own.take_if(|(since, _)| since.elapsed() >= CONNECTION_IDLE_MAX);
    }

    fn wait<T>(&self, query: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.waiter.wait(async {
            let answer = tokio::time::timeout(QUERY_TIMEOUT, query).await;
            answer.map_err(|_| self.pool.target.unreachable("it does not answer"))?
        })
    }
}
