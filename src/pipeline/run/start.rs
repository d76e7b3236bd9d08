//! The order of a start: check, fence, read state, check the source against it, stream.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::applier::{Applier, Ending, Servers};
use super::batch_writer::BatchWriter;
use crate::config::{ConnectorConfig, SnapshotMode};
use crate::engine::{self, Commit, Recovered};
use crate::format::Encoder;
use crate::kafka::{Cluster, KeySchemaLookup, StoredState};
use crate::model::{
    Amendment, Checkpoint, DeliveredKeys, Drift, Fault, Halt, HaltCode, Records, Selector, Signal,
    SignalAction, State, Status, TableName,
};
use crate::pipeline::schema_topic::SchemaTopic;
use crate::pipeline::{Attempt, Pipeline, advice};
use crate::runtime::{StopHandle, check_open_files};
use crate::source::{self, EarlierRun, Source, SpillArea, StartPlan, database};

/// How long an instance that has fenced us is given to store its token.
pub(crate) const SUCCESSOR_GRACE: Duration = Duration::from_secs(3);

impl Pipeline {
    pub(in crate::pipeline) fn start_and_stream(
        &mut self,
        runtime: &Handle,
        attempt: &mut Attempt,
    ) -> Result<(), Fault> {
        let (mut servers, start_plan) = self.check(runtime)?;
        // An instance that is shutting down must not shut out the one that replaces it.
        self.confirm_lease()?;
        let (sink, mut stored) = servers.cluster.fence()?;
        let writer =
            attempt.writer.insert(BatchWriter::new(sink, &stored, self.outside_stores.clone()));
        writer.claim(&self.token)?;
        self.is_owner = true;
        // Only this order shows that any successor fences after us.
        self.confirm_lease()?;
        let mut key_schemas = KeySchemaLookup::new(servers.cluster.clone(), &stored);
        servers.encoder.keep_key_schemas(Box::new(move |topic| key_schemas.of(topic)));
        servers.schema_topic.recall(&stored);

        let (mut checkpoint, state, is_first_start) = match writer.checkpoint(&stored)? {
            Some(checkpoint) if checkpoint.retired => {
                return self.retire(&mut *servers.source, &checkpoint);
            }
            Some(checkpoint) if checkpoint.position.is_some() => {
                (checkpoint, writer.state(&stored)?, false)
            }
            interrupted => {
                if interrupted.as_ref().is_some_and(|checkpoint| checkpoint.afresh) {
                    servers.source.discard_log()?;
                } else {
                    stored.tables.clear();
                }
                interrupted.iter().try_for_each(|it| servers.source.recall(it, None))?;
                let start_plan = match start_plan {
                    Some(start_plan) => start_plan,
                    None => self.check_first_start(&mut servers, interrupted.is_some())?,
                };
                let (checkpoint, state) =
                    self.first_start(&mut servers, writer, &start_plan, interrupted, &mut stored)?;
                (checkpoint, state, true)
            }
        };
        let new_tables = servers.source.resume(&mut checkpoint)?;
        servers.source.recall(&checkpoint, Some(&state))?;
        self.owes_backfill &= !is_first_start;
        let discovery = servers.source.discover()?;
        let for_advice = (!self.has_streamed).then(|| stored.clone());
        let emptied = emptied_tables(&servers, &stored)?;
        let StoredState { tables, histories, delivered, audits, schema_pages, .. } = stored;
        servers.source.recall_schemas(schema_pages);
        let (status, fresh) = (writer.status.clone(), source::afresh(Some(&checkpoint)));
        let recovered = Recovered {
            checkpoint,
            state,
            tables,
            histories,
            delivered,
            status,
            audits,
            new_tables,
            emptied,
        };
        let signal = self.owes_backfill.then(|| self.read_again(&recovered.state));
        let timeout = writer.sink.transaction_timeout();
        let applier =
            Applier::start(self, runtime, servers, recovered, discovery, signal, timeout)?;
        attempt.streaming_since = Some(Instant::now());
        if let Some(stored) = for_advice {
            advice::log_in_background(self, stored)?;
        }
        let (mut expiries, commits) = (self.expiries, writer.commits);
        let ending = applier.run(writer, &mut expiries);
        self.owes_backfill &= writer.commits == commits;
        self.expiries = expiries;
        let checkpoint = match ending? {
            Ending::Backfilled(checkpoint) => checkpoint,
            Ending::Stopped if self.config.database.discards_log_on_stop() => {
                return self.discard_log(runtime, writer, &fresh);
            }
            Ending::Stopped => return Ok(()),
        };
        let checkpoint = Checkpoint { retired: true, ..*checkpoint };
        writer.commit_checkpoint(&checkpoint)?;
        let mut source = source::connect_for_capture(&self.config, runtime, &self.stop)?;
        self.retire(&mut *source, &checkpoint)
    }

    /// All that can be checked before fencing, so that a wrong setting creates nothing and does
    /// not disturb an instance that is running well.
    fn check(&self, runtime: &Handle) -> Result<(Servers, Option<StartPlan>), Fault> {
        check_open_files()?;
        SpillArea::check(&self.config.spill)?;
        let source = source::connect_for_capture(&self.config, runtime, &self.stop)?;
        let encoder = Encoder::new(&self.config, database(&self.config), &self.stop);
        encoder.check_registry()?;
        let cluster = Cluster::connect(&self.kafka, &self.config, &self.stop)?;
        let schema_topic = SchemaTopic::new(&self.config, &cluster);
        let mut servers = Servers { source, encoder, cluster, schema_topic };
        let unfenced = servers.cluster.read_state()?;
        if self.is_owner && unfenced.owner.as_ref().is_some_and(|owner| self.yields_to(owner)) {
            let name = &self.config.name;
            let cause = format!("another instance of connector {name} has taken over");
            let remedy = "none is needed if that was meant; otherwise give the two connectors different names";
            return Err(Halt::new(HaltCode::Fenced, cause, remedy).into());
        }
        let has_checkpoint = match &self.outside_stores {
            Some(stores) => stores.checkpoint()?.is_some(),
            None => unfenced.checkpoint.is_some(),
        };
        let start_plan = (!has_checkpoint).then(|| self.check_first_start(&mut servers, false));
        let start_plan = start_plan.transpose()?;
        if self.is_owner && unfenced.owner.is_none() && start_plan.is_some() {
            let cause = format!(
                "the state topic {} has been deleted while this instance ran",
                self.config.state_topic
            );
            let remedy = "none is needed if the connector was retired; otherwise start afresh with `rowferry reset FILE`";
            return Err(Halt::new(HaltCode::StateMissing, cause, remedy).into());
        }
        Ok((servers, start_plan))
    }

    fn check_first_start(
        &self,
        servers: &mut Servers,
        was_interrupted: bool,
    ) -> Result<StartPlan, Fault> {
        let Servers { source, encoder, cluster, .. } = servers;
        check_first_start(&self.config, &mut **source, encoder, cluster, was_interrupted)
    }

    fn first_start(
        &self,
        servers: &mut Servers,
        writer: &mut BatchWriter,
        start_plan: &StartPlan,
        interrupted: Option<Checkpoint>,
        stored: &mut StoredState,
    ) -> Result<(Checkpoint, State), Fault> {
        let afresh = interrupted.as_ref().is_some_and(|earlier| earlier.afresh);
        let mut checkpoint = Checkpoint {
            source: servers.source.identity(interrupted.as_ref())?,
            signal_offsets: servers.cluster.end_signal_offsets()?,
            afresh,
            ..Checkpoint::default()
        };
        // Stored before the slot exists, so that a crash after that does not look like lost state.
        writer.commit_checkpoint(&checkpoint)?;
        let discovery = servers.source.set_up(&mut checkpoint)?;
        let position = checkpoint.position.unwrap_or_default();
        checkpoint.afresh = false;
        let reads_rows = afresh || self.config.backfill.mode != SnapshotMode::NoData;
        let (mut state, notice) = engine::first_state(&discovery, position, reads_rows);
        state.has_whole_history = !afresh;
        let mut records = Records::default();
        if self.config.database.has_schema_changes() {
            self.define_tables(servers, start_plan, stored, &mut records)?;
        }
        notice.iter().try_for_each(|notice| servers.encoder.encode_notice(notice, &mut records))?;
        writer.sink.send(&records)?;
        let mut status = Status::default();
        if afresh {
            let cause = "the connector was reset, so its topic may keep deleted rows until `rowferry verify FILE --repair`";
            let drift = Drift { cause: cause.to_owned(), position };
            let keyed = start_plan.tables.iter().filter(|table| !table.key.is_empty());
            status.drift.extend(keyed.map(|table| (table.name.clone(), drift.clone())));
        }
        // After a reset the topics still have these schemas, and the log may be another server's.
        stored.tables.iter_mut().for_each(|table| table.as_of = position);
        let emptied = |keys| DeliveredKeys { digests: String::new(), ..keys };
        writer.commit(Commit {
            checkpoint: checkpoint.clone(),
            state: vec![Amendment::whole(state.clone())],
            tables: stored.tables.clone(),
            delivered: stored.delivered.drain(..).map(emptied).collect(),
            status: Some(Amendment::whole(status)),
            ..Commit::default()
        })?;
        Ok((checkpoint, state))
    }

    /// Gives the schema-change topic a `CREATE TABLE` for each table that exists already.
    fn define_tables(
        &self,
        Servers { source, encoder, schema_topic, .. }: &mut Servers,
        start_plan: &StartPlan,
        stored: &StoredState,
        records: &mut Records,
    ) -> Result<(), Fault> {
        let protection = advice::protect(&self.config, stored, &start_plan.listings)?;
        let names = start_plan.tables.iter().map(|table| &table.name);
        schema_topic.note_tables(names.clone());
        for name in names {
            let change = source.creation(name)?.and_then(|change| protection.screen(change));
            if let Some(change) = change
                && !schema_topic.write(&change, None, encoder, records)?
            {
                break;
            }
        }
        Ok(())
    }

    /// What `snapshot.mode=always` asks for at each start. A table that is being read goes on.
    fn read_again(&self, state: &State) -> Signal {
        let backfill = &self.config.backfill;
        let done = state.tables.iter().filter(|(name, table)| {
            table.jobs.is_empty() && backfill.includes(name) && self.config.tables.matches(name)
        });
        let selectors = done.map(|(name, _)| {
            Selector::exactly(name.clone(), backfill.conditions.of(name).map(str::to_owned))
        });
        Signal {
            id: uuid::Uuid::new_v4().to_string(),
            action: SignalAction::Backfill(selectors.collect()),
        }
    }

    /// The changes from now on are lost, so the next start is first told to begin afresh.
    fn discard_log(
        &self,
        runtime: &Handle,
        writer: &mut BatchWriter,
        fresh: &Checkpoint,
    ) -> Result<(), Fault> {
        // Before the commit, which shows that no successor had made a slot of its own by then.
        let mut source =
            source::connect_for_capture(&self.config, runtime, &StopHandle::default())?;
        writer.commit_checkpoint(fresh)?;
        source.discard_log()?;
        tracing::warn!("dropped the slot, as slot.drop.on.stop asks; the next start begins afresh");
        Ok(())
    }

    /// Ends a pipeline that was only to backfill. A slot would hold log for ever.
    fn retire(&self, source: &mut dyn Source, checkpoint: &Checkpoint) -> Result<(), Fault> {
        source.release_log(checkpoint)?;
        self.monitor.finished();
        if self.config.backfill.mode == SnapshotMode::InitialOnly {
            tracing::info!(
                "the backfill is done, and snapshot.mode=initial_only asks for nothing more"
            );
            return Ok(());
        }
        let cause = "this connector has finished under snapshot.mode=initial_only, and has followed no changes since";
        let remedy = "start afresh with `rowferry reset FILE`";
        Err(Halt::new(HaltCode::SlotMissing, cause, remedy).into())
    }
}

/// The keyless tables whose topic is lost by the operator's consent, and has no record yet.
fn emptied_tables(servers: &Servers, stored: &StoredState) -> Result<BTreeSet<TableName>, Fault> {
    let keyless = stored.tables.iter().map(|it| &it.table).filter(|table| table.key.is_empty());
    let keyless = Vec::from_iter(keyless.map(|it| (&it.name, servers.encoder.topic(&it.name))));
    let emptied = servers.cluster.emptied(keyless.iter().map(|(_, topic)| topic), stored)?;
    Ok(keyless.iter().filter(|it| emptied.contains(&it.1)).map(|it| it.0.clone()).collect())
}

pub(crate) fn check_first_start(
    config: &ConnectorConfig,
    source: &mut dyn Source,
    encoder: &Encoder,
    cluster: &Cluster,
    was_interrupted: bool,
) -> Result<StartPlan, Fault> {
    let start_plan = source.start_plan()?;
    encoder.check_tables(&start_plan.tables)?;
    if !was_interrupted {
        advice::protect(config, &StoredState::default(), &start_plan.listings)?;
        config.check_hidden_fields(&start_plan.tables)?;
        check_never_ran(config, source, &start_plan, encoder, cluster)?;
    }
    Ok(start_plan)
}

/// With its state lost, a connector would repeat changes, or miss the deletes since.
fn check_never_ran(
    config: &ConnectorConfig,
    source: &dyn Source,
    start_plan: &StartPlan,
    encoder: &Encoder,
    cluster: &Cluster,
) -> Result<(), Fault> {
    let filled_topic = || {
        let topics = start_plan.tables.iter().map(|table| encoder.topic(&table.name));
        let filled = cluster.has_records(&topics.collect::<Vec<_>>())?;
        Ok::<_, Fault>(filled.map(|topic| format!("topic {topic} has records")))
    };
    let Some(EarlierRun { evidence, remedy }) = source.earlier_run(&filled_topic)? else {
        return Ok(());
    };
    let cause = format!("no state is stored in {}, but {evidence}", config.state_topic);
    Err(Halt::new(HaltCode::StateMissing, cause, remedy).into())
}
