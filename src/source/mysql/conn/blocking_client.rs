//! Runs catalog queries from the binlog's thread, which blocks.

use std::time::Duration;

use super::client::Client;
use crate::model::Fault;
use crate::source::driver::blocking::Waiter;

/// Its queries take no table's lock, so one that takes this long is not going to be answered.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct BlockingClient {
    pub client: Client,
    pub waiter: Waiter<Fault>,
}

impl BlockingClient {
    pub fn query<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let client = &mut self.client;
        self.waiter.wait(async {
            let answer = tokio::time::timeout(QUERY_TIMEOUT, work(client)).await;
            answer.map_err(|_| client.target.unreachable("it does not answer"))?
        })
    }
}
