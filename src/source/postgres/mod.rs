//! PostgreSQL as a source: pgoutput for the stream, and `COPY` for the backfill.
//!
//! [`Postgres`] is the connected source before it streams; its calls block. [`Running`] has a
//! thread for the stream and tasks for the engine's requests, all of which end when it is dropped.

mod backfill;
mod catalog;
mod conn;
mod database;
pub(super) mod dialect;
mod failover;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod replication;
mod running;
mod setup;
mod takeover;
mod toast;

use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;

use super::contract::out_of_order;
use super::driver::blocking::Waiter;
use super::takeover::{Takeover, read_ahead};
use super::{CapturePlan, Deliver, EarlierRun, LogReport, Running, Source, StartPlan};
use crate::config::{ConnectorConfig, PostgresConfig};
use crate::model::{
    Checkpoint, Discovery, Fault, Finding, Halt, HaltCode, NewTableCoverage, Opaque, Position,
    Probe, ReadOutcome, ReadRequest, Row, State, Table, TableName, TransactionSet,
};
use crate::runtime::{Scale, StopHandle};
use crate::source::identity::SourceIdentity;
use backfill::reader::Readers;
use catalog::{Published, TreeRules, partitions, publications, published};
use conn::{Client, QueryError, Target, Watermarks, Wire};
use failover::standbys;
use setup::capture_plan::{self, SetupPlan};
use setup::discovery::Discoverer;
use setup::first_start;
use setup::removal::{self, Removal};
use setup::server::{self, System};
use setup::slot::{self, SlotReport};
use takeover::offset::Offset;
use takeover::walk::Walk;

pub(super) struct Postgres {
    config: Arc<ConnectorConfig>,
    waiter: Waiter<QueryError>,
    client: Client,
    watermarks: Arc<Watermarks>,
    discoverer: Discoverer,
    /// The replication connection and what it says of the server, from `check_capture` on.
    wire: Option<Wire>,
    system: System,
    /// From `prepare_reads` on.
    readers: Option<Readers>,
    /// Whether `INHERITS` children go to their root's topic. Until `recall`, as for a new connector.
    merges_children: bool,
    // What the last `log_report`, `capture_plan`, `start_plan` and `plan_removal` found.
    slot: Option<SlotReport>,
    published: Vec<Published>,
    plan: SetupPlan,
    removal: Removal,
}

impl Postgres {
    pub fn connect(
        client_name: &str,
        config: &Arc<ConnectorConfig>,
        settings: &PostgresConfig,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let (client, watermarks) = waiter.wait(async {
            let mut client = Client::connect(&Target::find(settings, client_name).await?).await?;
            let watermarks = Watermarks::new(&mut client).await?;
            Ok((client, Arc::new(watermarks)))
        })?;
        Ok(Self {
            config: config.clone(),
            waiter,
            client,
            watermarks,
            discoverer: Discoverer::default(),
            wire: None,
            system: System::default(),
            readers: None,
            merges_children: settings.via_inheritance_root.unwrap_or(true),
            slot: None,
            published: Vec::new(),
            plan: SetupPlan::default(),
            removal: Removal::default(),
        })
    }

    fn settings(&self) -> &PostgresConfig {
        &self.client.target.config
    }
}

impl Source for Postgres {
    fn head(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(server::head(&mut self.client))
    }

    fn log_report(&mut self) -> Result<LogReport, Fault> {
        Ok(self.slot.insert(self.waiter.wait(slot::report(&mut self.client))?).to_log_report())
    }

    fn check_covers(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let slot = self.slot.as_ref().ok_or_else(out_of_order)?;
        Ok(checkpoint.position.map_or(Ok(()), |position| slot.check_covers(position))?)
    }

    fn recall(&mut self, checkpoint: &Checkpoint, state: Option<&State>) -> Result<(), Halt> {
        let stored = SourceIdentity::of(checkpoint)?;
        if checkpoint.position.is_some() || stored.merges_children.is_some() {
            self.merges_children = TreeRules::new(&self.config, &stored).merges;
        }
        let Discoverer { children, is_continuous, .. } = &self.discoverer;
        state.into_iter().for_each(|state| children.recall(state, *is_continuous));
        Ok(())
    }

    fn server_findings(&mut self) -> Result<Vec<Finding>, Fault> {
        self.waiter.wait(async {
            let mut findings = server::findings(&mut self.client).await?;
            findings.extend(standbys::findings(&mut self.client).await?);
            Ok(findings)
        })
    }

    /// What would be captured. If the publication is missing, that is what ours would have.
    fn capture_plan(&mut self) -> Result<CapturePlan, Fault> {
        let capture_plan = self.waiter.wait(async {
            let client = &mut self.client;
            let standby = client.value("SELECT pg_catalog.pg_is_in_recovery()", &[]).await?;
            let has_slot = slot::exists(client).await?;
            capture_plan::take(client, &self.config, standby, has_slot, self.merges_children).await
        })?;
        let tables = capture_plan.tables();
        self.published = capture_plan.published;
        Ok(CapturePlan { tables, listings: capture_plan.listings, findings: capture_plan.findings })
    }

    fn first_rows(&mut self, table: &Table, rows_max: usize) -> Result<Vec<Row>, Fault> {
        let Some(published) = self.published.iter().find(|it| it.table.name == table.name) else {
            return Ok(Vec::new());
        };
        let (publications, merges) = (self.settings().publications.clone(), self.merges_children);
        let rules = TreeRules { config: self.config.clone(), publications, merges };
        let (client, config) = (&mut self.client, &self.config);
        self.waiter.wait(async {
            capture_plan::check_conditions(client, config, std::slice::from_ref(published)).await?;
            backfill::preview::first_rows(client, &rules, published, rows_max).await
        })
    }

    fn check_capture(&mut self) -> Result<String, Fault> {
        if self.wire.is_none() {
            self.waiter.wait(server::check_settings(&mut self.client))?;
            let mut wire = Wire::connect(&self.client.target)?;
            self.system = System::identify(&mut wire)?;
            self.wire = Some(wire);
        }
        let user = &self.settings().user;
        Ok(format!(
            "the server's version and WAL settings allow capture, and user {user} may replicate"
        ))
    }

    fn start_plan(&mut self) -> Result<StartPlan, Fault> {
        let plans = first_start::start_plan(
            &mut self.client,
            &self.config,
            self.watermarks.standby,
            self.merges_children,
        );
        let (start_plan, setup_plan) = self.waiter.wait(plans)?;
        self.plan = setup_plan;
        Ok(start_plan)
    }

    fn earlier_run(
        &self,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault> {
        let plan = &self.plan;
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

    fn identity(&self, interrupted: Option<&Checkpoint>) -> Result<Opaque, Halt> {
        let is_same = |earlier: &SourceIdentity| {
            earlier.system == self.system.id && earlier.slot == self.settings().slot
        };
        let earlier = interrupted.map(SourceIdentity::of).transpose()?.filter(is_same);
        let earlier = earlier.unwrap_or_default();
        Ok(Opaque::new(&SourceIdentity {
            system: self.system.id.clone(),
            timeline: self.system.timeline,
            database: self.settings().database.clone(),
            slot: self.settings().slot.clone(),
            own_slot: !self.plan.has_slot || earlier.own_slot,
            slot_predates_publication: self.plan.has_slot
                && (self.plan.creates_publication() || earlier.slot_predates_publication),
            publications: self.plan.publications.clone(),
            publication_ids: Vec::new(),
            catch_all: None,
            merges_children: Some(self.merges_children),
            standby: self.watermarks.standby,
            newest_table: self.plan.newest_table,
        }))
    }

    fn set_up(&mut self, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault> {
        self.create_slot(checkpoint)
    }

    fn check_resumable(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.check_same(checkpoint)?;
        self.check_covers(checkpoint)?;
        self.recall(checkpoint, None)?;
        let identity = SourceIdentity::of(checkpoint)?;
        self.waiter.wait(publications::load_all(&mut self.client, &identity)).map(drop)
    }

    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<NewTableCoverage, Fault> {
        self.resume_from(checkpoint)
    }

    fn discover(&mut self) -> Result<Discovery, Fault> {
        self.waiter.wait(self.discoverer.discover(&mut self.client, &self.config, &self.watermarks))
    }

    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.waiter.wait(backfill::filter::check(&self.client, table, filter))
    }

    fn discard_log(&mut self) -> Result<(), Fault> {
        self.waiter.wait(slot::replace(&mut self.client, self.system.head))
    }

    fn release_log(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (stored, position) =
            (SourceIdentity::of(checkpoint)?, checkpoint.position.unwrap_or_default());
        let slot = &stored.slot;
        if !stored.own_slot || stored.system != self.system.id || *slot != self.settings().slot {
            tracing::warn!(
                "slot {slot} was not created by this connector, so it is left, and holds log until it is dropped"
            );
        } else if self.waiter.wait(slot::remove(&mut self.client, position))? {
            tracing::info!("dropped slot {slot}, which snapshot.mode=initial_only needs no more");
        }
        Ok(())
    }

    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
        scale: Scale,
    ) -> Result<Running, Fault> {
        self.stream(checkpoint, accepted, deliver, scale)
    }

    fn prepare_reads(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let system = "SELECT system_identifier FROM pg_catalog.pg_control_system()";
        // Some hosts keep this function from their users.
        let system =
            self.waiter.wait(async { Ok(self.client.value::<i64>(system, &[]).await.ok()) })?;
        let (stored, target) = (SourceIdentity::of(checkpoint)?, self.client.target.clone());
        if stored.database != target.config.database
            || system.is_some_and(|system| system.cast_unsigned().to_string() != stored.system)
        {
            let cause = format!("{target} is not the database that the stored state came from");
            let remedy = "give the connector file that the connector runs with";
            return Err(Halt::new(HaltCode::SourceChanged, cause, remedy).into());
        }
        let rules = TreeRules::new(&self.config, &stored);
        self.readers = Some(Readers::new(target, rules, self.watermarks.clone()));
        Ok(())
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        let publications = &self.readers.as_ref().ok_or_else(out_of_order)?.rules.publications;
        let found = self.waiter.wait(published::by_name(&mut self.client, publications, name))?;
        Ok(found.map(|published| published.table))
    }

    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault> {
        let id = self.waiter.wait(published::find(&mut self.client, name))?.unwrap_or_default();
        self.waiter.wait(partitions::rows_estimate(&mut self.client, id))
    }

    fn is_partitioned(&mut self, name: &TableName) -> Result<bool, Fault> {
        let (rules, client) =
            (&self.readers.as_ref().ok_or_else(out_of_order)?.rules, &mut self.client);
        self.waiter.wait(async {
            let table = published::by_name(client, &rules.publications, name).await?;
            let Some(table) = table else { return Ok(true) };
            // One that has had children may have rows of theirs in its topic.
            Ok((table.may_have_children && rules.merges)
                || table.parts(client, rules).await? != [None])
        })
    }

    fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        let readers = self.readers.as_ref().ok_or_else(out_of_order)?;
        self.waiter.wait(async { Ok(readers.read(request).await?) })
    }

    fn watermark(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(async {
            let (view, _) = self.watermarks.begin(&mut self.client, "").await?;
            self.client.execute("ROLLBACK").await?;
            Ok(view.high)
        })
    }

    fn probe(&mut self) -> Result<Probe, Fault> {
        self.waiter.wait(self.watermarks.probe(&mut self.client))
    }

    fn unseen(&self, checkpoint: &Checkpoint) -> TransactionSet {
        let mut unseen = TransactionSet::default();
        if self.watermarks.standby {
            unseen.insert(checkpoint.position.unwrap_or_default().offset.saturating_sub(1));
        } else if SourceIdentity::of(checkpoint).is_ok_and(|stored| !stored.standby) {
            unseen.clone_from(&checkpoint.unseen);
        }
        unseen
    }

    fn reset_steps(&mut self, stored: Option<&Checkpoint>) -> Result<Vec<String>, Fault> {
        self.waiter.wait(removal::reset_steps(&mut self.client, &self.config.name, stored))
    }

    fn plan_removal(
        &mut self,
        stored: Option<&Checkpoint>,
        keeps_log: bool,
    ) -> Result<Vec<String>, Fault> {
        let plan = removal::plan(&mut self.client, &self.config.name, stored, keeps_log);
        self.removal = self.waiter.wait(plan)?;
        Ok(self.removal.steps.clone())
    }

    fn remove(&mut self) -> Result<(), Fault> {
        self.waiter.wait(self.removal.carry_out(&mut self.client))
    }

    fn check_offset(&mut self, wanted: &Checkpoint) -> Result<(), Fault> {
        if wanted.position > Some(self.head()?) {
            let cause = "the offset is past the end of the log";
            let remedy = "give an offset of this server";
            return Err(Halt::bad_config(cause, remedy).into());
        }
        Ok(())
    }

    fn check_skip(&mut self, stored: &Checkpoint, _: &Checkpoint) -> Result<(), Fault> {
        self.check_capture()?;
        self.check_same(stored)
    }

    fn settings_to_keep(&mut self) -> Result<Vec<(&'static str, String)>, Fault> {
        let names = self.settings().publications.clone();
        let found = self.waiter.wait(publications::load(&mut self.client, &names))?;
        Ok(PostgresConfig::as_debezium(found.first().is_some_and(|main| main.via_root)))
    }

    fn check_adoptable(&self) -> Result<(), Halt> {
        if self.plan.has_slot && !self.plan.creates_publication() {
            return Ok(());
        }
        let (slot, publication) = (&self.settings().slot, self.settings().publications.join(","));
        let cause = format!(
            "slot {slot} or publication {publication} does not exist, so there is nothing to take over"
        );
        let remedy = "check that the connector has run against this database, or start it with `rowferry run`";
        Err(Halt::bad_config(cause, remedy))
    }

    fn check_takeover_offset(&self, offset: &Value) -> Result<(), Halt> {
        Offset::parse(Some(offset)).map(drop)
    }

    fn take_over(
        mut self: Box<Self>,
        takeover: &Takeover<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Fault> {
        let slot = self.waiter.wait(slot::report(&mut self.client))?;
        let offset = Offset::parse(takeover.offset)?;
        let bounds = (slot.confirmed().unwrap_or_default(), slot.head);
        slot.check_covers(bounds.0)?;
        let evidence = (takeover.read_topics)(&offset)?;
        let mut walk =
            Walk::new(takeover.config, &offset, evidence, bounds, takeover.trusts_offset);
        // The slot moves up to here.
        checkpoint.position = Some(walk.start());
        self.check_capture()?;
        read_ahead(
            |deliver| self.start(checkpoint, Vec::new(), deliver, Scale::default()),
            |event| walk.step(event),
        )?;
        walk.finish()?.apply(checkpoint);
        Ok(())
    }
}
