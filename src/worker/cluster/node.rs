//! What a worker's threads share: the config and status topics, the members, and its connectors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use super::log_levels::LevelChange;
use super::notify::Notify;
use super::records::{Connector, Ending, Member, Record, Status, Target};
use super::succession::{self, Replaced};
use crate::config::{ClientSettings, WorkerConfig, conceal};
use crate::kafka::{CompactedLog, Edits, GroupAdmin, Membership, TopicClient, Values};
use crate::model::{Fault, Halt};
use crate::pipeline::Monitor;
use crate::runtime::{MemoryBudget, StopHandle, lock};

/// A worker that dies during an edit holds up the config topic's readers for this long.
const EDIT_TIMEOUT_MILLIS: &str = "10000";

pub(crate) struct Node {
    pub config: Arc<WorkerConfig>,
    pub me: Member,
    pub cluster_id: String,
    pub configs: CompactedLog,
    pub statuses: CompactedLog,
    pub wakeups: Wakeups,
    pub stop: StopHandle,
    pub memory: MemoryBudget,
    /// Set while the config topic has been unreadable for as long as a session lasts.
    pub is_cut_off: AtomicBool,
    /// The number of the last [`LevelChange`] from before this worker.
    pub log_levels_at_start: u64,
    client: TopicClient,
    group_admin: GroupAdmin,
    group_view: Mutex<GroupView>,
    /// Why statuses cannot be stored.
    publish_error: Mutex<Option<String>>,
    assignments: Mutex<BTreeMap<String, Assignment>>,
}

#[derive(Clone, Default)]
pub(crate) struct Wakeups {
    pub rebalancer: Notify,
    pub supervisor: Notify,
    pub publisher: Notify,
}

/// The group's members, as the rebalancer last found them.
#[derive(Clone, Default)]
pub(crate) struct GroupView {
    pub members: Vec<Member>,
    /// Why this worker may be out of date.
    pub last_error: Option<String>,
}

/// A connector that is placed on this worker, and how its run stands.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub revision: String,
    pub target: Target,
    pub ending: Option<Ending>,
    /// Kept from one revision to the next. There is none until the settings have been read.
    pub monitor: Option<Monitor>,
}

impl Assignment {
    pub fn into_status(self, me: &Member) -> Status {
        let Self { revision, target, ending, monitor } = self;
        let health = monitor.as_ref().map(Monitor::health);
        Status { worker: me.clone(), revision, target, ending, health }
    }
}

impl Node {
    /// Reads the topics, and creates them if all else is in order.
    pub fn connect(
        config: &Arc<WorkerConfig>,
        me: &Member,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let kafka = config.kafka.clone().set("transaction.timeout.ms", EDIT_TIMEOUT_MILLIS);
        let client = TopicClient::new(&kafka, &ClientSettings::default(), stop)?;
        let has_status_topic = !client.extents(&[&config.status_topic.name])?.is_empty();
        let group_admin = GroupAdmin::new(&client);
        let ids = group_admin.members(&config.group)?;
        if ids.iter().any(|id| member_of(config, id).is_none()) {
            let cause = format!(
                "group {} has members that are not rowferry workers with the config topic {}",
                config.group, config.config_topic.name
            );
            let remedy = "choose a group.id that nothing else uses";
            return Err(Halt::bad_config(cause, remedy).into());
        }
        let wakeups = Wakeups::default();
        let open_statuses = || CompactedLog::open(&client, &config.status_topic, || {});
        let statuses = has_status_topic.then(open_statuses).transpose()?;
        let (rebalancer, supervisor) = (wakeups.rebalancer.clone(), wakeups.supervisor.clone());
        let configs = CompactedLog::open(&client, &config.config_topic, move || {
            supervisor.notify();
            rebalancer.notify();
        })?;
        configs.check_editable()?;
        let node = Self {
            config: config.clone(),
            me: me.clone(),
            cluster_id: client.cluster_id()?,
            statuses: statuses.map_or_else(open_statuses, Ok)?,
            log_levels_at_start: LevelChange::last_number(&configs.values()),
            configs,
            wakeups,
            stop: stop.clone(),
            memory: MemoryBudget::new(config.memory_budget_bytes),
            client,
            group_admin,
            is_cut_off: AtomicBool::new(false),
            group_view: Mutex::default(),
            publish_error: Mutex::default(),
            assignments: Mutex::default(),
        };
        node.check_no_other_group(&node.configs.values())?;
        Ok(node)
    }

    pub fn join(&self) -> Result<Membership, Fault> {
        let (config, Member { instance, address, .. }) = (&self.config, &self.me);
        let id = format!("{}{instance}/{address}", client_id_prefix(config));
        let topic = &config.config_topic.name;
        Membership::join(&self.client, &config.group, &id, topic, config.session_timeout)
    }

    /// The workers that are taken to be alive, in an order that all of them agree on.
    pub fn list_members(&self) -> Result<Vec<Member>, Fault> {
        let (mut members, replaced) = (self.list_group()?, Replaced::of(&self.configs.values()));
        members.retain(|member| *member == self.me || !replaced.contains(member));
        Ok(members)
    }

    /// Takes over from any earlier process in this one's place that the group still counts.
    pub fn succeed(&self) -> Result<(), Fault> {
        let has_replaced = self.edit(|values| {
            let members = self.list_group()?;
            let is_due = members.iter().any(|member| succession::is_predecessor(member, &self.me));
            let edits = is_due.then(|| succession::succeed(values, &members, &self.me));
            Ok::<_, Fault>((edits.unwrap_or_default(), is_due))
        })?;
        if has_replaced {
            tracing::info!("taking over from the last process at {}", self.me.address);
        }
        Ok(())
    }

    /// A list without this worker is an error: it may be a new coordinator's, and lack others too.
    fn list_group(&self) -> Result<Vec<Member>, Fault> {
        let ids = self.group_admin.members(&self.config.group)?;
        let members: BTreeSet<_> =
            ids.iter().filter_map(|id| member_of(&self.config, id)).collect();
        if !members.contains(&self.me) {
            let cause = format!("this worker is waiting to join group {}", self.config.group);
            return Err(Fault::Unreachable(cause));
        }
        Ok(members.into_iter().collect())
    }

    pub fn group_view(&self) -> GroupView {
        lock(&self.group_view).clone()
    }

    /// After a failure, the last known members are kept.
    pub fn set_members(&self, outcome: Result<Vec<Member>, Fault>) {
        let mut group_view = lock(&self.group_view);
        match outcome {
            Ok(members) => *group_view = GroupView { members, last_error: None },
            Err(fault) => group_view.last_error = Some(conceal(&fault.to_string()).into_owned()),
        }
    }

    pub fn set_publish_error(&self, cause: Option<&str>) {
        *lock(&self.publish_error) = cause.map(|cause| conceal(cause).into_owned());
    }

    /// Why this worker is unhealthy, if it is.
    pub fn last_error(&self) -> Option<String> {
        self.group_view().last_error.or_else(|| lock(&self.publish_error).clone())
    }

    pub fn assignments(&self) -> MutexGuard<'_, BTreeMap<String, Assignment>> {
        lock(&self.assignments)
    }

    /// Changes the config topic, as [`CompactedLog::edit`] does.
    pub fn edit<T, E: From<Fault>>(
        &self,
        mut decide: impl FnMut(&Values) -> Result<(Edits, T), E>,
    ) -> Result<T, E> {
        self.configs.edit(|values| {
            self.check_no_other_group(values)?;
            decide(values)
        })
    }

    /// Two groups on one config topic would take each other's connectors for ever.
    fn check_no_other_group(&self, values: &Values) -> Result<(), Fault> {
        let workers = Connector::all(values).into_values().filter_map(|it| it.worker);
        for group in workers.map(|worker| worker.group).collect::<BTreeSet<_>>() {
            if group != self.me.group && !self.group_admin.members(&group)?.is_empty() {
                let topic = &self.config.config_topic.name;
                let cause = format!("the config topic {topic} is in use by group {group}");
                let remedy = "use that group.id, or other storage topics";
                return Err(Halt::bad_config(cause, remedy).into());
            }
        }
        Ok(())
    }
}

fn client_id_prefix(config: &WorkerConfig) -> String {
    format!("rowferry/{}/", config.config_topic.name)
}

fn member_of(config: &WorkerConfig, client_id: &str) -> Option<Member> {
    let (instance, address) = client_id.strip_prefix(&client_id_prefix(config))?.split_once('/')?;
    Some(Member { instance: instance.into(), address: address.into(), group: config.group.clone() })
}
