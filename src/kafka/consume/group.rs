//! Joins a consumer group and lists its members, which is how workers know who is alive.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::topic::TopicClient;
use crate::kafka::client::{Client, Endpoint, REQUEST_TIMEOUT};
use crate::kafka::ffi::{Code, Error, Subscription};
use crate::model::{Fault, Halt, HaltCode};

/// A member of a consumer group, for as long as it is kept and polled.
pub(crate) struct Membership {
    // Declared before `client`, as it must be freed first.
    subscription: Subscription,
    client: Client,
    group: String,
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
        let subscription = Subscription::new(Arc::clone(&client.native), topic);
        let subscription = subscription.map_err(|error| join_fault(&client, group, &error))?;
        Ok(Self { subscription, client, group: group.to_owned() })
    }

    /// Whether the members may have changed, if that shows within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Result<bool, Fault> {
        self.subscription
            .poll(timeout)
            .map_err(|error| join_fault(&self.client, &self.group, &error))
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
        let cached = || self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let last = cached().take();
        let client = match last.filter(|(client, failures)| client.native.failures() == *failures) {
            Some((client, _)) => client,
            None => {
                let client = self.endpoint.admin()?;
                // Connects, and tells sooner than the search for a coordinator that it cannot.
                client.broker_count()?;
                client
            }
        };
        let request = client.native.describe_group(group, REQUEST_TIMEOUT);
        let members = client.answer(&format!("describe group {group}"), request)?;
        let failures = client.native.failures();
        *cached() = Some((client, failures));
        Ok(members)
    }
}

fn join_fault(client: &Client, group: &str, error: &Error) -> Fault {
    let goal = format!("admit a member to group {group}");
    let remedy = match error.code {
        Code::InvalidSessionTimeout => {
            "keep session.timeout.ms between the brokers' group.min.session.timeout.ms and \
             group.max.session.timeout.ms"
        }
        Code::InconsistentGroupProtocol => "choose a group.id that nothing else uses",
        _ => return client.fault(&goal, error),
    };
    let cause = format!("Kafka at {} failed to {goal}: {error}", client.endpoint.address());
    Halt::new(HaltCode::BadConfig, cause, remedy).into()
}
