//! Turns a connector's validated settings into an edit of the config topic.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::node::Node;
use super::placement::moves;
use super::records::{Connector, Record, Target};
use crate::config::{ConnectorConfig, DeclaredState, Settings};
use crate::kafka::{Edits, Values};
use crate::model::{Fault, Halt, Stored};

/// Settings that have been checked.
pub(crate) struct Proposal {
    name: String,
    settings: Settings,
    claims: BTreeMap<String, String>,
    /// What the connector's file says that it is to do.
    target: Option<Target>,
}

impl Proposal {
    /// `config` is what `settings` give.
    pub fn new(config: &ConnectorConfig, settings: Settings) -> Self {
        let (setting, reader, hosts) = config.database.log_reader();
        // One claim for each host, as two lists may have only one in common.
        let logs = hosts.iter().enumerate().map(|(index, host)| {
            let setting = match index {
                0 => setting.to_owned(),
                _ => format!("{setting}, on host {} of database.hostname,", index + 1),
            };
            (setting, format!("{} {} {reader}", host.name, host.port).to_lowercase())
        });
        let claims = logs.chain([
            ("state.topic".to_owned(), config.state_topic.clone()),
            ("signal.topic".to_owned(), config.signals.topic.clone()),
        ]);
        // Digests, as the values may have come from a config provider.
        let digest = |(setting, what): (String, String)| {
            (setting, BASE64_STANDARD.encode(Sha256::digest(what)))
        };
        Self {
            name: config.name.clone(),
            settings,
            claims: claims.map(digest).collect(),
            target: None,
        }
    }

    pub fn in_state(self, state: Option<DeclaredState>) -> Self {
        let target = state.map(|state| match state {
            DeclaredState::Running => Target::Running,
            DeclaredState::Paused => Target::Paused,
            DeclaredState::Stopped => Target::Stopped,
        });
        Self { target, ..self }
    }

    /// Two connectors that read a log under one identity would acknowledge each other's changes.
    pub fn conflict(&self, values: &Values) -> Option<String> {
        let mut others = Connector::all(values).into_iter().filter(|(name, _)| *name != self.name);
        others.find_map(|(name, other)| {
            let is_taken = |claim: &String| other.claims.values().any(|theirs| theirs == claim);
            let (setting, _) = self.claims.iter().find(|(_, claim)| is_taken(claim))?;
            Some(format!("{setting} is that of connector {name}"))
        })
    }
}

impl Node {
    /// Stores a connector from a file. If that names no state, one that is paused stays paused.
    pub fn declare(&self, proposal: &Proposal) -> Result<(), Fault> {
        self.edit(|values| {
            let (edits, connector) = self.put(values, proposal, Target::Running)?;
            let edits = match proposal.target.filter(|&target| target != connector.target) {
                Some(target) => {
                    vec![Connector { target, ..connector }.revised().edit(&proposal.name)]
                }
                None => edits,
            };
            Ok((edits, ()))
        })
    }

    /// Settings that the connector has already change nothing.
    pub fn put(
        &self,
        values: &Values,
        proposal: &Proposal,
        first_target: Target,
    ) -> Result<(Edits, Connector), Fault> {
        let (name, settings) = (proposal.name.as_str(), proposal.settings.clone());
        let mut connector = match Connector::find(values, name) {
            Some(Ok(same)) if same.settings == settings => return Ok((Edits::new(), same)),
            Some(Ok(earlier)) => Connector { settings, ..earlier }.revised(),
            Some(Err(halt)) if Connector::is_newer(&values[&Connector::key(name)]) => {
                return Err(halt.into());
            }
            // Placed in the same edit, so that the rebalancer need not compete with the next request.
            _ => {
                let (mut connectors, members) = (Connector::all(values), self.list_members()?);
                let connector = Connector::new(settings, first_target);
                connectors.insert(name.to_owned(), connector.clone());
                let worker = moves(&connectors, &members, false).remove(name).cloned();
                Connector { worker, ..connector }
            }
        };
        if let Some(conflict) = proposal.conflict(values) {
            let cause = format!("connector {name} cannot be stored: its {conflict}");
            return Err(Halt::bad_config(cause, "give each its own").into());
        }
        connector.claims = proposal.claims.clone();
        Ok((vec![connector.edit(name)], connector))
    }
}
