//! Resumes from a checkpoint, on a server that may since have restarted or been promoted.

use super::standbys;
use crate::model::{Checkpoint, Fault, Halt, HaltCode, HistoryMark, NewTableCoverage, Opaque};
use crate::source::contract::out_of_order;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::Postgres;
use crate::source::postgres::catalog::{TreeRules, publications};
use crate::source::postgres::setup::server::System;
use crate::source::postgres::setup::{catch_all, slot};

impl Postgres {
    pub(crate) fn resume_from(
        &mut self,
        checkpoint: &mut Checkpoint,
    ) -> Result<NewTableCoverage, Fault> {
        let mut stored = SourceIdentity::of(checkpoint)?;
        self.check_same(checkpoint)?;
        let position = checkpoint.position.unwrap_or_default();
        let standby = self.watermarks.standby;
        let slot = self.waiter.wait(slot::claim(&mut self.client))?;
        slot::check_covers(slot.as_ref(), &self.client.target, position)?;
        self.waiter.wait(publications::identify(&mut self.client, &mut stored))?;
        let earlier = (stored.merges_children, stored.catch_all);
        stored.merges_children = Some(TreeRules::new(&self.config, &stored).merges);
        let client = &mut self.client;
        self.waiter.wait(catch_all::set_up(client, &self.config, &mut stored, standby, true))?;
        self.discoverer.is_continuous = earlier == (stored.merges_children, stored.catch_all);
        if let Some(slot) = &slot {
            let started = self.client.target.server_started_micros();
            let mark = checkpoint.history_mark.filter(|it| it.server_started_micros != started);
            if let Some(mark) = mark {
                self.discoverer.has_restarted = true;
                if slot.is_for_failover && !standby {
                    self.waiter.wait(standbys::warn_of_absent(&mut self.client))?;
                }
                self.check_not_restored(
                    checkpoint,
                    &stored,
                    &mark,
                    slot.confirmed.unwrap_or_default(),
                )?;
                self.waiter.wait(slot::claim(&mut self.client))?;
            }
            let wire = self.wire.as_mut().ok_or_else(out_of_order)?;
            slot::enable_failover(slot, &self.client, wire, standby)?;
        }
        self.note_server(checkpoint);
        if stored.timeline != self.system.timeline {
            let (target, timeline) = (&self.client.target, self.system.timeline);
            tracing::info!(
                "going on from {target}, whose timeline {timeline} has all that was delivered"
            );
        }
        if standby || stored.standby {
            // A standby has shown all that it sent, unless it has restarted and is replaying it again.
            checkpoint.unseen = Default::default();
            if standby {
                checkpoint.unseen.insert(position.offset.saturating_sub(1));
                checkpoint.split.iter().for_each(|it| checkpoint.unseen.insert(it.commit.offset));
            }
        }
        (stored.timeline, stored.standby) = (self.system.timeline, standby);
        self.discoverer.follow(&stored);
        checkpoint.source = Opaque::new(&stored);
        let has_inserts = stored.catch_all.is_some();
        Ok(NewTableCoverage { newest_old_table: stored.newest_table, has_inserts })
    }

    /// Fails unless this is the database, and the history, that the checkpoint is of.
    pub(crate) fn check_same(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (stored, settings) = (&SourceIdentity::of(checkpoint)?, self.settings());
        let same_publications = stored.publications.first() == settings.publications.first()
            && settings.publications.iter().all(|name| stored.publications.contains(name));
        let SourceIdentity { database, slot, publications, .. } = stored;
        if *database != settings.database || *slot != settings.slot || !same_publications {
            let cause = format!(
                "the stored state is of database {database}, slot {slot} and publication {}",
                publications.join(",")
            );
            let remedy = "set database.dbname, slot.name and publication.name back, or give the connector another name";
            return Err(Halt::new(HaltCode::SourceChanged, cause, remedy).into());
        }
        // The log has grown since we connected, and so may the stored position have.
        let wire = self.wire.as_mut().ok_or_else(out_of_order)?;
        self.system = System::identify(wire)?;
        let position = checkpoint.position.unwrap_or_default();
        let acknowledged =
            self.waiter.wait(slot::find(&mut self.client))?.and_then(|slot| slot.confirmed);
        self.system.check_continues(wire, stored, position, acknowledged, self.watermarks.standby)
    }

    /// Stores that this server's log is the one that the checkpoint is of.
    pub(crate) fn note_server(&self, checkpoint: &mut Checkpoint) {
        let since = checkpoint.position.unwrap_or_default();
        let first = HistoryMark { since, ..HistoryMark::default() };
        checkpoint.history_mark.get_or_insert(first).server_started_micros =
            self.client.target.server_started_micros();
    }
}
