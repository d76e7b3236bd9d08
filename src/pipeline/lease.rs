//! The lease of a pipeline that a worker runs.
//!
//! On its own, an instance that finds another's token stops for good. In a cluster that token may
//! be a zombie's, which fenced late. So among peers the cluster decides, before and after every fence.

use std::time::Duration;

use super::Pipeline;
use crate::model::Fault;
use crate::runtime::StopHandle;

pub(crate) struct Lease {
    /// The same for this connector on every worker of one cluster, and for nothing else.
    pub peers: String,
    /// Asks the cluster, and never a cache, whether this instance is still the one to run.
    pub is_held: Box<dyn Fn() -> Result<bool, Fault> + Send + Sync>,
}

impl Pipeline {
    /// It heeds `stop`, and asks for one itself when it finds that it has lost `lease`.
    pub(crate) fn leased(self, lease: Lease, stop: StopHandle) -> Self {
        Self { token: format!("{}@{}", self.token, lease.peers), lease: Some(lease), stop, ..self }
    }

    /// Gives [`Fault::Stopped`] if this instance is no longer wanted, with a lease or without.
    pub(super) fn confirm_lease(&self) -> Result<(), Fault> {
        match self.lease.as_ref().map(|lease| (lease.is_held)()) {
            None | Some(Ok(true)) => {}
            Some(Ok(false) | Err(Fault::Stopped)) => self.stop.stop(),
            // The fault is the cluster's, so this connector retries rather than halts.
            Some(Err(fault)) => {
                return Err(Fault::Unreachable(format!("the cluster cannot be asked: {fault}")));
            }
        }
        self.stop.sleep(Duration::ZERO)
    }

    /// Whether the instance with this token has taken over for good.
    pub(super) fn yields_to(&self, owner: &str) -> bool {
        let peers = owner.split_once('@').map(|(_, peers)| peers);
        owner != self.token && self.lease.as_ref().is_none_or(|it| peers != Some(&it.peers))
    }
}
