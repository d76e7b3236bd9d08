//! Finds out whether a topic can be had before a transaction depends on it. One refused record would
//! abort the whole transaction.

use super::Cluster;
use crate::kafka::client::Client;
use crate::model::{Fault, Halt, HaltCode};

impl Cluster {
    /// Why records cannot go to the topic, if so. If it is missing, it is created, unless `is_trial`.
    pub fn refusal_of(&self, topic: &str, is_trial: bool) -> Result<Option<Halt>, Fault> {
        match self.check_writable(&self.admin.client()?, topic, is_trial) {
            Err(Fault::Halt(halt)) => Ok(Some(halt)),
            checked => checked.map(|()| None),
        }
    }

    fn check_writable(&self, admin: &Client, topic: &str, is_trial: bool) -> Result<(), Fault> {
        if admin.describe_one(topic)?.is_none() {
            let new = vec![(topic, self.topic_rules.creation.settings_for(topic).clone())];
            let created =
                if is_trial { admin.validate_creation(new) } else { admin.create(new).map(drop) };
            match created {
                // Such as a limit on the number of topics.
                Err(Fault::Retriable(halt)) => return Err(halt.into()),
                created if is_trial => return created,
                created => created?,
            }
        }
        let goal = format!("describe topic {topic}");
        if admin.answer(&goal, admin.native.describe_write_right(topic))? {
            return Ok(());
        }
        let cause = format!("this account may not write to topic {topic}");
        Err(Halt::new(HaltCode::PermissionDenied, cause, "grant it Write on that topic").into())
    }
}
