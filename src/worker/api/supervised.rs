//! Lets a command see how its connector stands in the cluster, and stop, start or delete it.

use super::connectors::remove;
use super::control::{change_target, restart_if_running};
use super::verify::{forget_differences, store};
use crate::commands::{Standing, Summary, Supervisor};
use crate::model::{Fault, Halt, HaltCode};
use crate::worker::cluster::records::{Ending, Status};
use crate::worker::cluster::{Connector, Node, Record, Target};
use crate::worker::http::ApiError;

pub(super) struct Supervised<'a> {
    pub node: &'a Node,
    pub name: &'a str,
}

impl Supervisor for Supervised<'_> {
    fn restart_if_running(&self) -> Result<(), Halt> {
        restart_if_running(self.node, self.name).map(drop).map_err(unchanged)
    }

    fn stop(&self) -> Result<(), Halt> {
        change_target(self.node, self.name, Target::Stopped).map_err(unchanged)
    }

    fn start(&self) -> Result<(), Halt> {
        change_target(self.node, self.name, Target::Running).map_err(unchanged)
    }

    fn delete(&self) -> Result<(), Halt> {
        remove(self.node, self.name).map_err(unchanged)
    }

    fn halt(&self) -> Option<Halt> {
        let connector = Connector::find(&self.node.configs.values(), self.name)?.ok()?;
        let status = Status::find(&self.node.statuses.values(), self.name)?.ok()?;
        match status.ending.filter(|_| status.revision == connector.revision)? {
            Ending::Halted(halt) => Some(Halt::from(halt).unworded(self.name)),
            Ending::Finished => None,
        }
    }

    fn standing(&self) -> Option<Standing> {
        let status = self.node.connect_status(self.name)?;
        let state = status.state();
        Some(Standing { worker_id: status.worker_id, state, attention: status.attention })
    }

    fn verified(&self, summary: &Summary, is_of_all_tables: bool) -> Result<(), Halt> {
        store(self.node, self.name, summary, is_of_all_tables).map_err(Fault::into_halt)
    }

    fn forget_differences(&self, tables: &[String]) -> Result<(), Halt> {
        forget_differences(self.node, self.name, tables).map_err(Fault::into_halt)
    }
}

fn unchanged(error: ApiError) -> Halt {
    let cause = format!("the worker cannot change the connector: {}", error.message);
    Halt::new(HaltCode::RetriesExhausted, cause, "run the command again")
}
