//! One worker's place in its cluster: the two topics, and who else is there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::notify::Bell;
use super::records::{Connector, Member, Record};
use super::run::Duty;
use crate::config::{ClientSettings, WorkerConfig, conceal};
use crate::kafka::{CompactedLog, Edits, GroupAdmin, Membership, TopicClient, Values};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::StopHandle;

/// An editor that dies holds the config topic's readers up for this long.
const EDIT_TIMEOUT_MILLIS: &str = "10000";

pub(crate) struct Node {
    pub config: Arc<WorkerConfig>,
    pub me: Member,
    pub cluster_id: String,
    pub configs: CompactedLog,
    pub statuses: CompactedLog,
    pub bells: Bells,
    pub stop: StopHandle,
    /// Set while the config topic has been unreadable for as long as a session lasts.
    pub is_blind: AtomicBool,
    client: TopicClient,
    group_admin: GroupAdmin,
    roll: Mutex<Roll>,
    /// Why statuses cannot be stored.
    muteness: Mutex<Option<String>>,
    /// The connectors that this worker has taken on.
    duties: Mutex<BTreeMap<String, Duty>>,
}

#[derive(Clone, Default)]
pub(crate) struct Bells {
    pub steward: Bell,
    pub supervisor: Bell,
    pub publisher: Bell,
}

/// What the steward last found.
#[derive(Clone, Default)]
pub(crate) struct Roll {
    pub members: Vec<Member>,
    /// Why this worker may be out of date.
    pub last_error: Option<String>,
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
            return Err(Halt::new(HaltCode::BadConfig, cause, remedy).into());
        }
        let bells = Bells::default();
        let open_statuses = || CompactedLog::open(&client, &config.status_topic, || {});
        let statuses = has_status_topic.then(open_statuses).transpose()?;
        let (steward, supervisor) = (bells.steward.clone(), bells.supervisor.clone());
        let configs = CompactedLog::open(&client, &config.config_topic, move || {
            supervisor.ring();
            steward.ring();
        })?;
        configs.check_editable()?;
        let node = Self {
            config: config.clone(),
            me: me.clone(),
            cluster_id: client.cluster_id()?,
            statuses: statuses.map_or_else(open_statuses, Ok)?,
            configs,
            bells,
            stop: stop.clone(),
            client,
            group_admin,
            is_blind: AtomicBool::new(false),
            roll: Mutex::default(),
            muteness: Mutex::default(),
            duties: Mutex::default(),
        };
        node.check_no_rival(&node.configs.values())?;
        Ok(node)
    }

    pub fn join(&self) -> Result<Membership, Fault> {
        let (config, Member { instance, address, .. }) = (&self.config, &self.me);
        let id = format!("{}{instance}/{address}", client_id_prefix(config));
        let topic = &config.config_topic.name;
        Membership::join(&self.client, &config.group, &id, topic, config.session_timeout)
    }

    /// The workers that the coordinator takes to be alive, in an order that all of them agree on.
    /// A list that lacks this one may as well be a new coordinator's, which lacks others too.
    pub fn call_roll(&self) -> Result<Vec<Member>, Fault> {
        let ids = self.group_admin.members(&self.config.group)?;
        let members: BTreeSet<_> =
            ids.iter().filter_map(|id| member_of(&self.config, id)).collect();
        if !members.contains(&self.me) {
            let cause = format!("this worker is waiting to join group {}", self.config.group);
            return Err(Fault::Unreachable(cause));
        }
        Ok(members.into_iter().collect())
    }

    pub fn roll(&self) -> Roll {
        lock(&self.roll).clone()
    }

    /// Keeps the last members through a trouble.
    pub fn note_roll(&self, outcome: Result<Vec<Member>, Fault>) {
        let mut roll = lock(&self.roll);
        match outcome {
            Ok(members) => *roll = Roll { members, last_error: None },
            Err(fault) => roll.last_error = Some(conceal(&fault.to_string()).into_owned()),
        }
    }

    pub fn note_muteness(&self, cause: Option<&str>) {
        *lock(&self.muteness) = cause.map(|cause| conceal(cause).into_owned());
    }

    /// What keeps this worker from doing its part.
    pub fn last_error(&self) -> Option<String> {
        self.roll().last_error.or_else(|| lock(&self.muteness).clone())
    }

    pub fn duties(&self) -> MutexGuard<'_, BTreeMap<String, Duty>> {
        lock(&self.duties)
    }

    /// Changes the config topic, as [`CompactedLog::edit`] does.
    pub fn edit<T, E: From<Fault>>(
        &self,
        mut decide: impl FnMut(&Values) -> Result<(Edits, T), E>,
    ) -> Result<T, E> {
        self.configs.edit(|values| {
            self.check_no_rival(values)?;
            decide(values)
        })
    }

    /// Two groups on one config topic would take each other's connectors for ever.
    fn check_no_rival(&self, values: &Values) -> Result<(), Fault> {
        let workers = Connector::all(values).into_values().filter_map(|it| it.worker);
        for group in workers.map(|worker| worker.group).collect::<BTreeSet<_>>() {
            if group != self.me.group && !self.group_admin.members(&group)?.is_empty() {
                let topic = &self.config.config_topic.name;
                let cause = format!("the config topic {topic} is in use by group {group}");
                let remedy = "use that group.id, or other storage topics";
                return Err(Halt::new(HaltCode::BadConfig, cause, remedy).into());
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
