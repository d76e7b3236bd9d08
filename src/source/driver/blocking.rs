//! Runs async queries from a blocking thread, and gives up on them when a stop is requested.

use std::marker::PhantomData;
use std::pin::pin;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::model::Fault;
use crate::runtime::StopHandle;

const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// `E` is the error that the queries give.
pub(crate) struct Waiter<E> {
    pub runtime: Handle,
    pub stop: StopHandle,
    error: PhantomData<fn(E)>,
}

impl<E: Into<Fault>> Waiter<E> {
    pub fn new(runtime: &Handle, stop: &StopHandle) -> Self {
        Self { runtime: runtime.clone(), stop: stop.clone(), error: PhantomData }
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, Fault> {
        let mut work = pin!(work);
        self.runtime.block_on(async {
            loop {
                match tokio::time::timeout(STOP_CHECK_INTERVAL, &mut work).await {
                    Ok(result) => return result.map_err(Into::into),
                    Err(_) => self.stop.sleep(Duration::ZERO)?,
                }
            }
        })
    }
}
