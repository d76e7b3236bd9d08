//! Joins a consumer group and lists its members, which is how workers know who is alive.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::topic::TopicClient;
use crate::kafka::client::{Client, Endpoint};
use crate::kafka::ffi::Subscription;
use crate::model::Fault;
use crate::runtime::lock;

/// A member of a consumer group, for as long as it is kept and polled.
pub(crate) struct Membership {
    // Declared before `client`, as it must be freed first.
    subscription: Subscription,
    client: Client,
    goal: String,
}

impl Membership {
    /// A member has to subscribe to something, so it names `topic`, and reads none of it.
    pub fn join(
        topic_client: &TopicClient,
        group: &str,
        client_id: &str,
        topic: &str,
        session_timeout: Duration,
    ) -> Result<Self, Fault> {
        let client = topic_client.admin.endpoint.member(group, client_id, session_timeout)?;
        // With no broker connected, the search for the coordinator first sleeps.
        client.describe_one(topic)?;
        let goal = format!("admit a member to group {group}");
        let subscription = Subscription::new(Arc::clone(&client.native), topic);
        Ok(Self { subscription: subscription.map_err(client.failed_to(&goal))?, client, goal })
    }

    /// Whether the members may have changed, if that shows within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Result<bool, Fault> {
        self.subscription.poll(timeout).map_err(self.client.failed_to(&self.goal))
    }
}

/// Asks who a group's members are.
///
/// After an outage, a client can wait for ever for the coordinator that it remembers. So one is
/// kept only for as long as none of its connections fails.
pub(crate) struct GroupAdmin {
    endpoint: Arc<Endpoint>,
    /// The cached client, and its count of connection failures when it last answered.
    cached: Mutex<Option<(Client, u64)>>,
}

impl GroupAdmin {
    pub fn new(topic_client: &TopicClient) -> Self {
        Self { endpoint: Arc::clone(&topic_client.admin.endpoint), cached: Mutex::default() }
    }

    /// The members' client ids.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Fault> {
        let last = lock(&self.cached).take();
        let client = match last.filter(|(client, failures)| client.native.failures() == *failures) {
            Some((client, _)) => client,
            None => {
                let client = self.endpoint.admin()?;
                // Connects, and tells sooner than the search for a coordinator that it cannot.
                client.broker_count()?;
                client
            }
        };
        let request = client.native.describe_group(group);
        let members = client.answer(&format!("describe group {group}"), request)?;
        let failures = client.native.failures();
        *lock(&self.cached) = Some((client, failures));
        Ok(members)
    }
}
