//! The publication of all tables' inserts, by which a new table's first rows reach the stream.
//!
//! It cannot make the server refuse an update, as it publishes none. It is read only while it adds
//! nothing else: the server would join it with the other publications, so that it lifted their row
//! filters, clashed with their column lists, and sent a partition under its root's name.

use std::sync::Arc;

use crate::config::{Autocreate, ConnectorConfig};
use crate::model::{Fault, HaltCode, StreamFeature};
use crate::source::identity::SourceIdentity;
use crate::source::postgres::catalog::{Inventory, Publication, publications};
use crate::source::postgres::conn::{Client, QueryResult, sql};

/// Before version 18, a publication that is younger than a change breaks the decoding of it.
const IS_OLDER_THAN_SLOT: &str = "
    SELECT EXISTS (SELECT FROM pg_catalog.pg_publication p, pg_catalog.pg_replication_slots s
                   WHERE p.oid = $1 AND s.slot_name::text = $2 AND age(s.catalog_xmin) < age(p.xmin))";

pub(crate) fn name(main: &str) -> String {
    format!("{main}_new")
}

/// Creates it if it is wanted and the user may, and sets whether the stream is to read it.
/// `has_slot` is false if the slot is about to be created.
pub(crate) async fn set_up(
    client: &mut Client,
    config: &Arc<ConnectorConfig>,
    source: &mut SourceIdentity,
    standby: bool,
    has_slot: bool,
) -> QueryResult<()> {
    let earlier = source.catch_all.take();
    if standby {
        return Ok(());
    }
    let inventory = Inventory::of_stream(client, config, source).await?;
    let Some(main) = inventory.publications.first() else { return Ok(()) };
    if !is_wanted(client, config, &inventory) {
        return Ok(());
    }
    let name = name(&main.name);
    // TimescaleDB makes no hypertable of a table that is published, so the user has to choose that.
    if inventory.hypertables.is_none()
        && publications::load(client, std::slice::from_ref(&name)).await?.is_empty()
    {
        let mark = publications::mark(&config.name, &source.slot);
        let create = [create(&name, main), publications::comment(&name, &mark)];
        match publications::change(client, &create, "COMMIT").await {
            Err(error) if error.is_refusal() => {
                // A first start comes here twice.
                if has_slot {
                    tracing::info!(
                        "a new table is captured only once it is found, unless {} runs: {}",
                        client.target.service().administrator(),
                        create[0]
                    );
                }
            }
            created => created?,
        }
    }
    if let Some(id) = find(client, main).await?
        && (!has_slot
            || earlier == Some(id)
            || client.value(IS_OLDER_THAN_SLOT, &[&id, &source.slot]).await?)
    {
        source.catch_all = Some(id);
    }
    Ok(())
}

/// Fails if the stream reads it and must not, or could read it by now. Says whether that only
/// waits for the slot to move.
pub(crate) async fn check(
    client: &mut Client,
    config: &ConnectorConfig,
    source: &SourceIdentity,
    inventory: &Inventory,
) -> QueryResult<bool> {
    let Some(main) = inventory.publications.first() else { return Ok(false) };
    let found = find(client, main).await?;
    let cause = match (source.catch_all, found) {
        (Some(_), _) if found != source.catch_all => "has been dropped or changed",
        (Some(_), _) if interferes(config, inventory) => "would interfere with the others",
        (None, Some(id)) if !source.standby && is_wanted(client, config, inventory) => {
            if !client.value::<bool>(IS_OLDER_THAN_SLOT, &[&id, &source.slot]).await? {
                return Ok(true);
            }
            "can be read from now on"
        }
        _ => return Ok(false),
    };
    let cause = format!("publication {} {cause}; reconnecting", name(&main.name));
    Err(Fault::Reconnect { cause, without: None }.into())
}

/// Fails if the stream reads it while one of these tables has a row filter or a column list.
pub(crate) async fn check_unrestricted(
    client: &mut Client,
    source: &SourceIdentity,
    tables: &[u32],
) -> QueryResult<()> {
    let is_restricted = publications::is_restricted(client.version, "id", "$1");
    let any = format!("SELECT EXISTS (SELECT FROM unnest($2::oid[]) id WHERE {is_restricted})");
    if source.catch_all.is_some()
        && client.version >= 15_0000
        && client.value(&any, &[&source.publications, &tables]).await?
    {
        return Err(
            stop_reading("a publication has been given a row filter or a column list").into()
        );
    }
    Ok(())
}

/// The fault that has the stream go on without it.
pub(crate) fn stop_reading(reason: &str) -> Fault {
    let cause =
        format!("{reason}, so new tables are captured only once they are found; reconnecting");
    Fault::Reconnect { cause, without: Some(StreamFeature::NewTableInserts) }
}

/// A fault of the stream that it may have caused is tried again without it.
pub(crate) fn retry_without(fault: Fault) -> Fault {
    match &fault {
        Fault::Halt(halt) if halt.code() == HaltCode::Publication => stop_reading(halt.cause()),
        Fault::Retriable(halt) if halt.cause().contains("SQLSTATE 0A000") => {
            stop_reading("the publications disagree")
        }
        _ => fault,
    }
}

fn is_wanted(client: &Client, config: &ConnectorConfig, inventory: &Inventory) -> bool {
    let settings = &client.target.config;
    let may_gain_children =
        |table| !inventory.children(table).is_empty() || inventory.hypertable(table).is_some();
    settings.catch_all
        && settings.autocreate == Autocreate::Filtered
        && inventory.publications.first().is_some_and(|main| main.is_owned && !main.all_tables)
        && (config.tables.is_open_ended(&inventory.names())
            || inventory.selected(config).into_iter().any(may_gain_children))
        && !interferes(config, inventory)
}

fn interferes(config: &ConnectorConfig, inventory: &Inventory) -> bool {
    let publications = &inventory.publications;
    let sent = publications.iter().flat_map(|it| &it.tables).filter_map(|&id| inventory.get(id));
    let mut tables = sent.chain(inventory.selected(config));
    publications.iter().any(|it| !it.restricted.is_empty() || !it.publishes_inserts)
        || (publications.first().is_some_and(|main| main.via_root)
            && tables
                .any(|table| table.parent.is_some() || inventory.is_keyed_by_partitions(table)))
}

/// Its id, if it is there and is as [`create`] makes it.
async fn find(client: &mut Client, main: &Publication) -> QueryResult<Option<u32>> {
    let found = publications::load(client, &[name(&main.name)]).await?.pop();
    let is_fit = |it: &Publication| {
        it.all_tables
            && it.publishes_inserts
            && it.publishes_no_changes
            && (it.via_root, it.publishes_generated) == (main.via_root, main.publishes_generated)
    };
    Ok(found.filter(is_fit).map(|it| it.id))
}

pub(super) fn create(name: &str, main: &Publication) -> String {
    let generated =
        if main.publishes_generated { ", publish_generated_columns = stored" } else { "" };
    format!(
        "CREATE PUBLICATION {} FOR ALL TABLES WITH (publish = 'insert, truncate', publish_via_partition_root = {}{generated})",
        sql::identifier(name),
        main.via_root
    )
}
