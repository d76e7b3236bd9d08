//! The consumers that a process's connectors share, to wait for signals.
//!
//! Connectors share one only if all its settings are theirs, brokers and credentials included. Each
//! has its own queue on it, and so gets no record and no error of another's topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use super::endpoint::{Client, Endpoint, Reading};
use crate::config::TokenSource;
use crate::kafka::ffi::{self, Sockets};
use crate::model::Fault;
use crate::runtime::lock;

static CONSUMERS: Mutex<Vec<SharedConsumer>> = Mutex::new(Vec::new());

struct SharedConsumer {
    connection: BTreeMap<&'static str, String>,
    token_source: Option<TokenSource>,
    native: Weak<ffi::Client>,
    sockets: Arc<Sockets>,
    /// All that it has ever been given. A client reads a partition for one queue at a time, and a
    /// connector that starts again must not meet what the client remembers of its topics.
    topics: BTreeSet<String>,
}

impl Endpoint {
    /// A consumer on which only the caller may read `topics`.
    pub fn signal_consumer(self: &Arc<Self>, topics: &[&str]) -> Result<Client, Fault> {
        let (connection, token_source) = (&self.settings.connection, &self.settings.token_source);
        let names = || topics.iter().map(|&topic| topic.to_owned());
        let mut consumers = lock(&CONSUMERS);
        consumers.retain(|shared| shared.native.strong_count() > 0);
        for shared in consumers.iter_mut() {
            if (&shared.connection, &shared.token_source) == (connection, token_source)
                && topics.iter().all(|&topic| !shared.topics.contains(topic))
                && let Some(native) = shared.native.upgrade()
            {
                shared.topics.extend(names());
                *lock(&self.shared_sockets) = Arc::clone(&shared.sockets);
                return Ok(Client { native, endpoint: Arc::clone(self) });
            }
        }
        let sockets = Arc::<Sockets>::default();
        let client = self.consumer_with(Reading::Rewinding, &sockets)?;
        *lock(&self.shared_sockets) = Arc::clone(&sockets);
        consumers.push(SharedConsumer {
            connection: connection.clone(),
            token_source: token_source.clone(),
            native: Arc::downgrade(&client.native),
            sockets,
            topics: names().collect(),
        });
        drop(consumers);
        // With no broker connected, the search for a topic's leader first sleeps.
        client.describe(topics)?;
        Ok(client)
    }
}
