//! Who is alive, by the word of Kafka's group coordinator.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::topic::TopicClient;
use crate::kafka::client::admin::{Link, REQUEST_TIMEOUT};
use crate::kafka::client::endpoint::Endpoint;
use crate::kafka::ffi::{Code, Error, Subscription};
use crate::model::{Fault, Halt, HaltCode};

/// A member of a consumer group, for as long as it is kept and polled.
pub(crate) struct Membership {
    // Declared before `link`, whose client it belongs to.
    subscription: Subscription,
    link: Link,
    group: String,
}

impl Membership {
    /// A member has to subscribe to something, so it names `topic`, and reads none of it.
    pub fn join(
        browser: &TopicClient,
        group: &str,
        client_id: &str,
        topic: &str,
        session_timeout: Duration,
    ) -> Result<Self, Fault> {
        let link = browser.admin.endpoint.member(group, client_id, session_timeout)?;
        // With no broker connected, the search for the coordinator first sleeps.
        link.describe_one(topic)?;
        let subscription = Subscription::new(Arc::clone(&link.client), topic);
        let subscription = subscription.map_err(|error| refusal(&link, group, &error))?;
        Ok(Self { subscription, link, group: group.to_owned() })
    }

    /// Whether the members may have changed, if that shows within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Result<bool, Fault> {
        self.subscription.poll(timeout).map_err(|error| refusal(&self.link, &self.group, &error))
    }
}

/// Asks who a group's members are.
///
/// After an outage, a client can wait for ever for the coordinator that it remembers. So one is
/// kept only for as long as none of its connections fails.
pub(crate) struct Census {
    endpoint: Arc<Endpoint>,
    /// With its count of failures.
    kept: Mutex<Option<(Link, u64)>>,
}

impl Census {
    pub fn new(browser: &TopicClient) -> Self {
        Self { endpoint: Arc::clone(&browser.admin.endpoint), kept: Mutex::default() }
    }

    /// Their client ids.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Fault> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let last = kept().take();
        let link = match last.filter(|(link, failures)| link.client.failures() == *failures) {
            Some((link, _)) => link,
            None => {
                let link = self.endpoint.admin()?;
                // Connects, and tells sooner than the search for a coordinator that it cannot.
                link.broker_count()?;
                link
            }
        };
        let request = link.client.describe_group(group, REQUEST_TIMEOUT);
        let members = link.answer(&format!("describe group {group}"), request)?;
        let failures = link.client.failures();
        *kept() = Some((link, failures));
        Ok(members)
    }
}

impl TopicClient {
    pub fn cluster_id(&self) -> Result<String, Fault> {
        let id = self.admin.client.cluster_id(REQUEST_TIMEOUT);
        id.ok_or_else(|| self.admin.unreachable("tell its cluster id"))
    }
}

fn refusal(link: &Link, group: &str, error: &Error) -> Fault {
    let goal = format!("admit a member to group {group}");
    let remedy = match error.code {
        Code::InvalidSessionTimeout => {
            "keep session.timeout.ms between the brokers' group.min.session.timeout.ms and \
             group.max.session.timeout.ms"
        }
        Code::InconsistentGroupProtocol => "choose a group.id that nothing else uses",
        _ => return link.fault(&goal, error),
    };
    let cause = format!("Kafka at {} failed to {goal}: {error}", link.endpoint.address());
    Halt::new(HaltCode::BadConfig, cause, remedy).into()
}
