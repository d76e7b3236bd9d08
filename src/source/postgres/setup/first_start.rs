//! Plans a first start, and creates its publications and slot.

use std::sync::Arc;
use std::time::Duration;

use super::capture_plan::{self, SetupPlan};
use super::{catch_all, slot};
use crate::config::{ConnectorConfig, SnapshotMode};
use crate::model::{
    Blocker, Checkpoint, Discovery, Fault, Finding, Halt, HaltCode, Opaque, Position, Subject,
    Table,
};
use crate::runtime::Waiting;
use crate::source::StartPlan;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::Postgres;
use crate::source::postgres::catalog::{Access, publications};
use crate::source::postgres::conn::{Client, QueryError, QueryResult, Watermarks};

pub(crate) async fn start_plan(
    client: &mut Client,
    config: &Arc<ConnectorConfig>,
    standby: bool,
    merges_children: bool,
) -> QueryResult<(StartPlan, SetupPlan)> {
    let has_slot = slot::find(client).await?.is_some();
    if !has_slot {
        slot::check_room(client).await?;
    }
    let capture_plan =
        capture_plan::take(client, config, standby, has_slot, merges_children).await?;
    if let Some(halt) = capture_plan.blocker {
        return Err(halt.into());
    }
    let (tables, user) = (capture_plan.tables(), client.target.config.user.clone());
    let unreadable = find_unreadable(client, config, &tables).await?;
    // One table that we may not read does not stop the others, but all of them do.
    if let Some(blocker) = unreadable.first().filter(|_| unreadable.len() == tables.len()) {
        return Err(blocker.denial().into());
    }
    let creates = &capture_plan.setup.creates;
    let statements = [&creates[..], &capture_plan.alters, &capture_plan.denied].concat();
    if tables.is_empty() && !capture_plan.denied.is_empty() {
        let reason = "it must own the tables and the publication";
        return Err(may_not_publish(&user, reason, &statements));
    }
    capture_plan::check_conditions(client, config, &capture_plan.published).await?;
    // A dry run finds a missing privilege before anything has been created.
    if !creates.is_empty() {
        let dry_run = publications::change(client, creates, "ROLLBACK").await;
        dry_run.map_err(|error| match &error.answer {
            Some((code, message)) if code == "42501" => {
                may_not_publish(&user, message, &statements)
            }
            _ => error,
        })?;
    }
    let slot = format!("slot {}", client.target.config.slot);
    let slot_state = if has_slot { "exists" } else { "can be created" };
    let passed = vec![
        Finding::pass(Subject::Privileges, "the tables can be read, and the publications set up"),
        Finding::pass(Subject::Slot, format!("{slot} {slot_state}")),
    ];
    let start_plan = StartPlan {
        tables,
        listings: capture_plan.listings,
        unreadable,
        streamed: capture_plan.streamed,
        passed,
        first_step: format!("create {slot}"),
    };
    Ok((start_plan, capture_plan.setup))
}

impl Postgres {
    /// Creates the publications and then the slot, and stores the position to stream from. Gives
    /// the tables that were published in time for it.
    pub(crate) fn create_slot(&mut self, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault> {
        let _waiting = Waiting::on("the slot to be created, which open transactions hold up");
        let mut identity = SourceIdentity::of(checkpoint)?;
        let Self { config, waiter, client, watermarks, discoverer, plan, .. } = self;
        let (position, discovery) = waiter.wait(async {
            if plan.creates_publication() {
                publications::change(client, &plan.creates, "COMMIT").await?;
            }
            publications::identify(client, &mut identity).await?;
            let standby = watermarks.standby;
            catch_all::set_up(client, config, &mut identity, standby, plan.has_slot).await?;
            discoverer.follow(&identity);
            let discovery = discoverer.discover(client, config, watermarks).await?;
            Ok((first_position(client, &identity, watermarks).await?, discovery))
        })?;
        (checkpoint.position, checkpoint.source) = (Some(position), Opaque::new(&identity));
        self.note_server(checkpoint);
        Ok(discovery)
    }
}

async fn first_position(
    client: &mut Client,
    identity: &SourceIdentity,
    watermarks: &Watermarks,
) -> QueryResult<Position> {
    let Some(slot) = slot::claim(client).await? else {
        return slot::create(client, watermarks.standby).await;
    };
    let mut position = slot.confirmed.unwrap_or_default();
    slot::check_covers(Some(&slot), &client.target, position)?;
    if watermarks.standby {
        return Ok(position);
    }
    let name = &identity.slot;
    tracing::info!("starting from slot {name}, once the transactions that are open have ended");
    if identity.slot_predates_publication {
        tracing::warn!(
            "slot {name} is older than its publication, so the stream starts now, not at {position}"
        );
        await_open_transactions(client).await?;
        position = watermarks.probe(client).await?.head;
    }
    // They may have written before their table was published, or have committed before the
    // position without being visible yet. Creating a slot waits for the same reasons.
    await_open_transactions(client).await?;
    Ok(position)
}

async fn await_open_transactions(client: &mut Client) -> QueryResult<()> {
    let newest: String = client.value("SELECT pg_catalog.pg_current_xact_id()::text", &[]).await?;
    let have_ended =
        "SELECT pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot()) > $1::text::xid8";
    while !client.value::<bool>(have_ended, &[&newest]).await? {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Why each of the tables that are to be backfilled cannot be, if it cannot.
async fn find_unreadable(
    client: &mut Client,
    config: &ConnectorConfig,
    tables: &[Arc<Table>],
) -> QueryResult<Vec<Blocker>> {
    let (backfill, mut blockers) = (&config.backfill, Vec::new());
    for table in tables {
        if backfill.mode != SnapshotMode::NoData && backfill.includes(&table.name) {
            let access = Access::of(client, &table.name).await?;
            blockers.extend(access.and_then(|it| it.blocker_for(table, &config.records.columns)));
        }
    }
    Ok(blockers)
}

fn may_not_publish(user: &str, reason: &str, statements: &[String]) -> QueryError {
    const SHOWN_MAX: usize = 8;
    let mut needed = statements.iter().filter(|statement| !statement.starts_with("COMMENT"));
    let shown = Vec::from_iter(needed.by_ref().take(SHOWN_MAX).cloned()).join("; ");
    let more = if needed.next().is_some() { "; and so on for each table" } else { "" };
    Halt::new(
        HaltCode::PermissionDenied,
        format!("user {user} may not set up the publication: {reason}"),
        format!("grant it CREATE on the database and make it a member of the tables' owner, or have the owner run: {shown}{more}"),
    )
    .into()
}
