//! The whole cluster at a glance, for `/workers`, `/attention`, the status page and the metrics.

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::json;

use super::{Answer, Api, Shared, answer, verify};
use crate::pipeline::Monitor;
use crate::worker::cluster::{ConnectStatus, Connector, Member, Record};
use crate::worker::observe::{ConnectorView, Observed, Overview, WorkerView};

pub(super) async fn workers(State(api): Shared) -> Answer {
    let node = api.fresh_node().await?;
    let connectors = Connector::all(&node.configs.values());
    let worker = |member: &Member| {
        let own = connectors.iter().filter(|(_, it)| it.worker.as_ref() == Some(member));
        let names: Vec<_> = own.map(|(name, _)| name).collect();
        json!({"worker_id": member.address, "connectors": names})
    };
    answer(StatusCode::OK, node.group_view().members.iter().map(worker).collect())
}

/// Only the connectors that need it.
pub(super) async fn attention(State(api): Shared) -> Answer {
    api.fresh_node().await?;
    let unwell = api.overview().connectors.into_iter().filter(|it| !it.attention.is_empty());
    answer(StatusCode::OK, unwell.map(|it| (it.name, json!(it.attention))).collect())
}

impl Observed for Api {
    fn overview(&self) -> Overview {
        let Some(node) = self.node.get() else {
            let notice = Some(self.starting());
            return Overview { notice, is_starting: true, ..Overview::default() };
        };
        let (group_view, values) = (node.group_view(), node.configs.values());
        let worker = |it: &Member| WorkerView { id: it.address.clone(), is_self: *it == node.me };
        let connector = |name: &str| {
            let status = node.connect_status(name)?;
            let verification = verify::stamp(node, name);
            let (name, state) = (name.to_owned(), status.state().to_owned());
            let ConnectStatus { worker_id: worker, trace, health, attention, .. } = status;
            Some(ConnectorView { name, state, trace, worker, health, attention, verification })
        };
        Overview {
            group: Some(node.me.group.clone()),
            workers: group_view.members.iter().map(worker).collect(),
            connectors: Connector::names(&values).filter_map(connector).collect(),
            notice: node.last_error(),
            is_starting: false,
            read_only: false,
        }
    }

    fn monitors(&self) -> Vec<Monitor> {
        let Some(node) = self.node.get() else { return Vec::new() };
        node.assignments().values().filter_map(|assignment| assignment.monitor.clone()).collect()
    }
}
