//! Drops the connections to a broker that the cluster has given up on.
//!
//! A broker that freezes, or loses its network, leaves its connections open. librdkafka then waits
//! a minute for each request, and may ask that same broker who the leaders are. A shorter timeout
//! would also hit a broker that is only slow. So during a stall a new client asks which brokers
//! the cluster has, and connections to any other are shut, as if that broker had died.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::endpoint::{Client, Endpoint};
use crate::runtime::{in_current_span, lock, spawn};

const STALL_MIN: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_MAX: Duration = Duration::from_secs(10);

impl Endpoint {
    /// Returns at once. One thread asks at a time, and more seldom as the stall goes on.
    pub(super) fn look_for_departures(self: &Arc<Self>, stalled_for: Duration) {
        if stalled_for < STALL_MIN || self.is_looking.swap(true, Ordering::SeqCst) {
            return;
        }
        let endpoint = Arc::clone(self);
        let look = move || {
            endpoint.drop_departed();
            let _ = endpoint.stop.sleep((stalled_for / 8).min(PAUSE_MAX));
            endpoint.is_looking.store(false, Ordering::SeqCst);
        };
        if spawn("kafka-brokers", in_current_span(look)).is_err() {
            self.is_looking.store(false, Ordering::SeqCst);
        }
    }

    fn drop_departed(self: &Arc<Self>) {
        let ask = |client: Client| client.native.broker_addresses(ANSWER_TIMEOUT);
        let Some(brokers) = self.admin().ok().and_then(ask).filter(|it| !it.is_empty()) else {
            return;
        };
        let mut shut = self.sockets.shut_all_but(&brokers);
        shut.extend(lock(&self.shared_sockets).shut_all_but(&brokers));
        for address in shut {
            tracing::info!("leaving {address}, which Kafka does not list among its brokers");
        }
    }
}
