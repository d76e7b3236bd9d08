//! PostgreSQL as a source: pgoutput for the stream, and `COPY` for the backfill.
//!
//! [`Postgres`] is the connected source before it streams; its calls block. [`Running`] has a
//! thread for the stream and tasks for the engine's requests, all of which end when it is dropped.

pub(crate) mod backfill;
pub(crate) mod catalog;
pub(crate) mod conn;
pub(super) mod dialect;
pub(crate) mod failover;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod inspector;
mod observer;
pub(crate) mod replication;
mod running;
pub(crate) mod setup;
pub(crate) mod toast;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use inspector::Inspector;
pub(crate) use observer::Observer;
pub(super) use setup::first_start::SetupPlan;
pub(crate) use setup::removal::Removal;
pub(crate) use setup::slot::SlotReport;

use super::{Deliver, EarlierRun, Running, Source, StartPlan};
use crate::config::{Autocreate, ConnectorConfig, PostgresConfig};
use crate::model::{
    Checkpoint, Discovery, Fault, Halt, HaltCode, HistoryMark, SourceIdentity, Table, TableName,
};
use crate::runtime::{StopHandle, Waiting};
use conn::client::Client;
use conn::target::Target;
use conn::watermarks::Watermarks;
use conn::wire::Wire;
use setup::discovery::Discoverer;
use setup::server::System;

pub(super) struct Postgres {
    config: Arc<ConnectorConfig>,
    waiter: Waiter,
    client: Client,
    wire: Wire,
    system: System,
    watermarks: Arc<Watermarks>,
    discoverer: Discoverer,
}

type Waiter = super::driver::blocking::Waiter<conn::client::QueryError>;

impl Postgres {
    pub fn connect(
        config: &Arc<ConnectorConfig>,
        settings: &PostgresConfig,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let target = waiter.wait(async { Ok(Target::find(settings, &config.name).await?) })?;
        let (client, watermarks) = waiter.wait(async {
            let mut client = Client::connect(&target).await?;
            setup::server::check_settings(&mut client).await?;
            let watermarks = Watermarks::new(&mut client).await?;
            Ok((client, Arc::new(watermarks)))
        })?;
        let mut wire = Wire::connect(&target)?;
        let system = System::identify(&mut wire)?;
        let may_change = settings.autocreate == Autocreate::Filtered && !watermarks.standby;
        let discoverer = Discoverer::new(config.clone(), may_change);
        Ok(Self { config: config.clone(), waiter, client, wire, system, watermarks, discoverer })
    }

    fn settings(&self) -> &PostgresConfig {
        &self.client.target.config
    }

    /// Stores that this server's log is the one that the checkpoint is of.
    fn note_server(&self, checkpoint: &mut Checkpoint) {
        let first = HistoryMark {
            since: checkpoint.position.unwrap_or_default(),
            ..HistoryMark::default()
        };
        checkpoint.history_mark.get_or_insert(first).server_started_micros =
            self.client.target.server_started_micros();
    }
}

impl Source for Postgres {
    fn start_plan(&mut self) -> Result<StartPlan, Fault> {
        self.waiter.wait(setup::first_start::start_plan(
            &mut self.client,
            &self.config,
            self.watermarks.standby,
        ))
    }

    fn earlier_run(
        &self,
        StartPlan { plan, .. }: &StartPlan,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault> {
        if !plan.has_slot || self.settings().adopt_slot {
            return Ok(None);
        }
        let comment = "a publication's comment shows that a connector has used it";
        let evidence = filled_topic()?.or(plan.has_run_before.then(|| comment.to_owned()));
        Ok(evidence.map(|evidence| EarlierRun {
            evidence: format!("slot {} exists and {evidence}", self.settings().slot),
            remedy: "check the bootstrap servers and the connector's name, and that no other connector has this slot.name. If the state is gone, set slot.adopt=true to \
                 start from the slot, which may repeat changes, or start afresh with `rowferry reset FILE`",
        }))
    }

    fn distance(&self, log_bytes: u64) -> u64 {
        log_bytes
    }

    fn identity(
        &self,
        start_plan: &StartPlan,
        interrupted: Option<&SourceIdentity>,
    ) -> SourceIdentity {
        let is_same = |earlier: &&SourceIdentity| {
            earlier.system == self.system.id && earlier.slot == self.settings().slot
        };
        let earlier = interrupted.filter(is_same);
        SourceIdentity {
            system: self.system.id.clone(),
            timeline: self.system.timeline,
            database: self.settings().database.clone(),
            slot: self.settings().slot.clone(),
            own_slot: !start_plan.plan.has_slot || earlier.is_some_and(|earlier| earlier.own_slot),
            slot_predates_publication: start_plan.plan.has_slot
                && (start_plan.plan.creates_publication()
                    || earlier.is_some_and(|earlier| earlier.slot_predates_publication)),
            publications: start_plan.plan.publications.clone(),
            publication_ids: Vec::new(),
            catch_all: None,
            standby: self.watermarks.standby,
            newest_table: start_plan.plan.newest_table,
        }
    }

    fn set_up(
        &mut self,
        start_plan: &StartPlan,
        checkpoint: &mut Checkpoint,
    ) -> Result<Discovery, Fault> {
        let _waiting = Waiting::on("the slot to be created, which open transactions hold up");
        let (position, discovery) = self.waiter.wait(setup::first_start::create(
            &mut self.client,
            &self.config,
            &start_plan.plan,
            &mut checkpoint.source,
            &mut self.discoverer,
            &self.watermarks,
        ))?;
        checkpoint.position = Some(position);
        self.note_server(checkpoint);
        Ok(discovery)
    }

    fn check_same(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (stored, settings) = (&checkpoint.source, self.settings());
        let same_publications = stored.publications.first() == settings.publications.first()
            && settings.publications.iter().all(|name| stored.publications.contains(name));
        if stored.database != settings.database
            || stored.slot != settings.slot
            || !same_publications
        {
            return Err(Halt::new(
                HaltCode::SourceChanged,
                format!(
                    "the stored state is of database {}, slot {} and publication {}",
                    stored.database,
                    stored.slot,
                    stored.publications.join(",")
                ),
                "set database.dbname, slot.name and publication.name back, or give the connector another name",
            )
            .into());
        }
        // The log has grown since we connected, and so may the stored position have.
        self.system = System::identify(&mut self.wire)?;
        let position = checkpoint.position.unwrap_or_default();
        let acknowledged =
            self.waiter.wait(setup::slot::find(&mut self.client))?.and_then(|slot| slot.confirmed);
        self.system.check_continues(
            &mut self.wire,
            stored,
            position,
            acknowledged,
            self.watermarks.standby,
        )
    }

    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<(), Fault> {
        self.check_same(checkpoint)?;
        let (position, standby) =
            (checkpoint.position.unwrap_or_default(), self.watermarks.standby);
        let slot = self.waiter.wait(setup::slot::claim(&mut self.client))?;
        setup::slot::check_covers(slot.as_ref(), &checkpoint.source.slot, position)?;
        self.waiter
            .wait(catalog::publications::identify(&mut self.client, &mut checkpoint.source))?;
        let (client, source) = (&mut self.client, &mut checkpoint.source);
        self.waiter.wait(setup::catch_all::settle(client, &self.config, source, standby, true))?;
        if let Some(slot) = &slot {
            let started = self.client.target.server_started_micros();
            if let Some(history_mark) =
                checkpoint.history_mark.filter(|it| it.server_started_micros != started)
            {
                self.discoverer.has_restarted = true;
                if slot.is_for_failover && !standby {
                    self.waiter.wait(failover::standbys::warn_of_absent(&mut self.client))?;
                }
                self.retrace(checkpoint, &history_mark, slot.confirmed.unwrap_or_default())?;
                self.waiter.wait(setup::slot::claim(&mut self.client))?;
            }
            setup::slot::enable_failover(slot, &self.client, &mut self.wire, standby)?;
        }
        self.note_server(checkpoint);
        let stored = &mut checkpoint.source;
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
        self.discoverer.follow(stored);
        Ok(())
    }

    fn discover(&mut self) -> Result<Discovery, Fault> {
        self.waiter.wait(self.discoverer.discover(&mut self.client, &self.watermarks))
    }

    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.waiter.wait(backfill::filter::check(&self.client, table, filter))
    }

    fn discard_log(&mut self) -> Result<(), Fault> {
        self.waiter.wait(setup::slot::replace(&mut self.client, self.system.head))
    }

    fn release_log(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (stored, position) = (&checkpoint.source, checkpoint.position.unwrap_or_default());
        let slot = &stored.slot;
        if !stored.own_slot || stored.system != self.system.id || *slot != self.settings().slot {
            tracing::warn!(
                "slot {slot} was not created by this connector, so it is left, and holds log until it is dropped"
            );
        } else if self.waiter.wait(setup::slot::remove(&mut self.client, position))? {
            tracing::info!("dropped slot {slot}, which snapshot.mode=initial_only needs no more");
        }
        Ok(())
    }

    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Box<dyn Running>, Fault> {
        Ok(Box::new(self.stream(checkpoint, accepted, deliver)?))
    }
}
