//! The query connection of the stream's thread.

use std::time::Duration;

use super::client::Client;
use crate::model::Fault;
use crate::source::driver::blocking::Waiter;

/// Its queries take no table's lock, so one that takes this long is not going to be answered.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Asker {
    pub client: Client,
    pub waiter: Waiter<Fault>,
}

impl Asker {
    pub fn ask<T>(
        &mut self,
        question: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let client = &mut self.client;
        self.waiter.wait(async {
            let answer = tokio::time::timeout(PATIENCE, question(client)).await;
            answer.map_err(|_| client.target.unreachable("it does not answer"))?
        })
    }
}
