//! A first start: what it will need, and then creating it.

use std::sync::Arc;
use std::time::Duration;

use super::client::{Client, QueryError, QueryResult};
use super::surveyor::Surveyor;
use super::watermarks::Watermarks;
use super::{outlook, publications, slot, sql};
use crate::config::{ConnectorConfig, SnapshotMode};
use crate::model::{Halt, HaltCode, Position, SourceIdentity, Survey};
use crate::source::Prospect;

/// Each takes a place in the server's lock table, which the application needs too.
const REHEARSED_TABLES_MAX: usize = 32;

/// The part of a [`Prospect`] that only PostgreSQL has.
#[derive(Default)]
pub(in crate::source) struct SetupPlan {
    pub(super) has_slot: bool,
    /// Whether a publication says that a connector, this or another, has streamed from this slot.
    pub(super) has_run_before: bool,
    pub(super) newest_table: u32,
    /// The publications to stream from, and the statements that create those that are missing.
    pub(super) publications: Vec<String>,
    creates: Vec<String>,
}

impl SetupPlan {
    pub(super) fn creates_publication(&self) -> bool {
        !self.creates.is_empty()
    }
}

pub(super) async fn prospect(
    client: &mut Client,
    config: &Arc<ConnectorConfig>,
    standby: bool,
) -> QueryResult<Prospect> {
    let has_slot = slot::find(client).await?.is_some();
    if !has_slot {
        slot::check_room(client).await?;
    }
    let outlook = outlook::take(client, config, standby, has_slot).await?;
    if let Some(halt) = outlook.obstacle {
        return Err(halt.into());
    }
    let tables = &outlook.published;
    if config.backfill.mode != SnapshotMode::NoData {
        check_readable(client, &tables.iter().map(|table| table.id).collect::<Vec<_>>()).await?;
    }
    outlook::check_conditions(client, config, tables).await?;
    // A rehearsal finds a missing privilege before anything has been created.
    let (creates, adds) = (&outlook.creates[..], &outlook.alters[..]);
    let alone = (adds.is_empty() && !creates.is_empty()).then_some(adds);
    for batch in adds.chunks(REHEARSED_TABLES_MAX).chain(alone) {
        let rehearsed = publications::change(client, &[creates, batch].concat(), "ROLLBACK").await;
        rehearsed.map_err(|error| {
            explain_refusal(error, &client.target.config.user, &[creates, adds].concat())
        })?;
    }
    Ok(Prospect {
        tables: outlook.tables(),
        streamed: outlook.streamed,
        plan: SetupPlan {
            has_slot,
            has_run_before: outlook.has_run_before,
            newest_table: outlook.newest_table,
            publications: outlook.publications,
            creates: outlook.creates,
        },
    })
}

/// Creates the publications and then the slot, and gives the position to stream from, with the
/// tables that were published in time for it.
pub(super) async fn create(
    client: &mut Client,
    plan: &SetupPlan,
    identity: &mut SourceIdentity,
    surveyor: &mut Surveyor,
    watermarks: &Watermarks,
) -> QueryResult<(Position, Survey)> {
    if plan.creates_publication() {
        publications::change(client, &plan.creates, "COMMIT").await?;
    }
    publications::identify(client, identity).await?;
    surveyor.follow(identity);
    let survey = surveyor.survey(client, watermarks).await?;
    Ok((first_position(client, identity, watermarks).await?, survey))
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
    slot::check_covers(Some(&slot), &identity.slot, position)?;
    if watermarks.standby {
        return Ok(position);
    }
    tracing::info!(
        "starting from slot {}, once the transactions that are open have ended",
        identity.slot
    );
    if identity.slot_predates_publication {
        tracing::warn!(
            "slot {} is older than its publication, so the stream starts now, not at {position}",
            identity.slot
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

async fn check_readable(client: &mut Client, tables: &[u32]) -> QueryResult<()> {
    let unreadable = "
        SELECT array_agg(oid::regclass::text) FILTER (WHERE NOT has_table_privilege(oid, 'SELECT')),
               array_agg(DISTINCT relnamespace::regnamespace::text) FILTER (WHERE NOT has_schema_privilege(relnamespace, 'USAGE')),
               array_agg(oid::regclass::text) FILTER (WHERE row_security_active(oid))
        FROM pg_catalog.pg_class WHERE oid = ANY ($1)";
    let row = client.row(unreadable, &[&tables]).await?;
    let names = |column| row.get::<_, Option<Vec<String>>>(column).map(sql::list);
    let role = sql::identifier(&client.target.config.user);
    let (cause, remedy) = match (names(0), names(1), names(2)) {
        (_, Some(schemas), _) => (
            format!("may not use schema {schemas}"),
            format!("GRANT USAGE ON SCHEMA {schemas} TO {role}"),
        ),
        (Some(tables), ..) => {
            (format!("may not read {tables}"), format!("GRANT SELECT ON {tables} TO {role}"))
        }
        (.., Some(tables)) => (
            format!("sees only the rows of {tables} that row security allows"),
            format!("ALTER ROLE {role} BYPASSRLS"),
        ),
        _ => return Ok(()),
    };
    Err(Halt::new(
        HaltCode::PermissionDenied,
        format!("user {role} {cause}"),
        format!("run: {remedy}"),
    )
    .into())
}

fn explain_refusal(error: QueryError, user: &str, statements: &[String]) -> QueryError {
    const SHOWN_MAX: usize = 8;
    let Some(("42501", message)) =
        error.answer.as_ref().map(|(code, message)| (code.as_str(), message))
    else {
        return error;
    };
    let needed: Vec<_> =
        statements.iter().filter(|statement| !statement.starts_with("COMMENT")).cloned().collect();
    let more = if needed.len() > SHOWN_MAX { "; and so on for each table" } else { "" };
    let shown = needed.into_iter().take(SHOWN_MAX).collect::<Vec<_>>().join("; ");
    Halt::new(
        HaltCode::PermissionDenied,
        format!("user {} may not set up the publication: {message}", user),
        format!("grant it CREATE on the database and make it a member of the tables' owner, or have the owner run: {shown}{more}"),
    )
    .into()
}
