//! Checks that the standbys are set up for the connector to go on after a promotion.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::model::{Fault, Finding, Subject};
use crate::source::driver::primary_discovery::Candidate;
use crate::source::postgres::conn::{Client, QueryResult, Target};
use crate::source::postgres::setup::slot::{self, FAILOVER_VERSION_MIN};

/// The slots that the primary waits for, and those of them that no standby is reading from.
const AWAITED_SLOTS: &str = "
    WITH listed AS (
        SELECT lower(btrim(item, ' \"')) AS name
        FROM unnest(string_to_array(current_setting('synchronized_standby_slots'), ',')) item)
    SELECT array(SELECT name FROM listed),
           array(SELECT name FROM listed WHERE NOT EXISTS (
               SELECT FROM pg_catalog.pg_replication_slots
               WHERE slot_name::text = name AND slot_type = 'physical' AND active))";

const STANDBY: &str = "
    SELECT pg_catalog.pg_is_in_recovery(), current_setting('wal_level') = 'logical',
           current_setting('sync_replication_slots', true)::bool, current_setting('hot_standby_feedback')::bool,
           current_setting('primary_slot_name'),
           (SELECT (to_jsonb(s) ->> 'synced')::bool FROM pg_catalog.pg_replication_slots s
            WHERE slot_name::text = $1 AND NOT temporary AND to_jsonb(s) ->> 'invalidation_reason' IS NULL)";

/// Says nothing to a connector whose settings show no plan for a failover.
pub(crate) async fn findings(client: &mut Client) -> QueryResult<Vec<Finding>> {
    let target = client.target.clone();
    let settings = &target.config;
    if !settings.failover && settings.hosts.len() == 1 {
        return Ok(Vec::new());
    }
    let is_standby = client.value("SELECT pg_catalog.pg_is_in_recovery()", &[]).await?;
    let halts = "so the connector halts after a promotion, unless something else copies its slot";
    let blocker = if client.version < FAILOVER_VERSION_MIN {
        let remedy =
            "upgrade it, or have Patroni or pg_failover_slots keep the slot on the standbys";
        Some(warn(format!("failover slots need PostgreSQL 17, {halts}"), remedy))
    } else if is_standby {
        let remedy = "list the primary in database.hostname";
        Some(warn("slot.failover has no effect on a standby", remedy))
    } else if !settings.failover {
        Some(warn(format!("slot.failover is off, {halts}"), "set slot.failover=true"))
    } else {
        None
    };
    let others = target.others();
    if let Some(blocker) = blocker {
        let has_slot = async |other| slot::exists(&mut Client::connect(other).await?).await;
        let copies = join_all(others.iter().map(has_slot)).await;
        let is_copied = !copies.is_empty() && copies.iter().all(|it| matches!(it, Ok(true)));
        let (name, is_old) = (&settings.slot, client.version < FAILOVER_VERSION_MIN);
        let blocker = match (is_copied && is_old && !is_standby, settings.failover) {
            (true, true) => Finding::pass(
                Subject::Failover,
                format!(
                    "each other host has a slot {name}, and changes are sent only once those that are up have them"
                ),
            ),
            (true, false) => warn(
                format!(
                    "each other host has a slot {name}, but the connector can read what they have yet to, and then halts after a promotion"
                ),
                "set slot.failover=true",
            ),
            (false, _) => blocker,
        };
        let refusals = copies.into_iter().filter_map(Result::err).map(unusable);
        return Ok([blocker].into_iter().chain(refusals).collect());
    }
    let (listed, absent) = awaited_slots(client).await?;
    let mut findings = vec![primary_finding(&listed, &absent)];
    let has_slot = slot::exists(client).await?;
    let judged = join_all(others.iter().map(|other| standby_finding(other, &listed, has_slot)));
    findings.extend(judged.await.into_iter().map(|it| it.unwrap_or_else(unusable)));
    Ok(findings)
}

/// A promoted standby often has its old primary's list, and then sends nothing.
pub(crate) async fn warn_of_absent(client: &mut Client) -> QueryResult<()> {
    let (listed, absent) = awaited_slots(client).await?;
    if !absent.is_empty() {
        tracing::warn!("{}", primary_finding(&listed, &absent));
    }
    Ok(())
}

async fn awaited_slots(client: &mut Client) -> QueryResult<(Vec<String>, Vec<String>)> {
    let row = client.row(AWAITED_SLOTS, &[]).await?;
    Ok((row.get(0), row.get(1)))
}

fn primary_finding(listed: &[String], absent: &[String]) -> Finding {
    if listed.is_empty() {
        warn(
            "synchronized_standby_slots is empty, so the connector can read what no standby has yet, and then halts after a promotion",
            "list in it the physical slot of each standby that may be promoted",
        )
    } else if !absent.is_empty() {
        warn(
            format!(
                "synchronized_standby_slots lists {}, which no standby is reading, so the server holds changes back",
                absent.join(", ")
            ),
            "start that standby, or take its slot out of the list",
        )
    } else {
        let detail = format!("changes are sent only once they have reached {}", listed.join(", "));
        Finding::pass(Subject::Failover, detail)
    }
}

async fn standby_finding(
    standby: &Arc<Target>,
    listed: &[String],
    has_slot: bool,
) -> QueryResult<Finding> {
    let name = &standby.config.slot;
    let row = Client::connect(standby).await?.row(STANDBY, &[name]).await?;
    let (physical_slot, is_synced) = (row.get::<_, String>(4), row.get::<_, Option<bool>>(5));
    let lacking: Vec<_> = [
        (row.get(1), "wal_level=logical"),
        (row.get::<_, Option<bool>>(2) == Some(true), "sync_replication_slots=on"),
        (row.get(3), "hot_standby_feedback=on"),
        (!physical_slot.is_empty(), "primary_slot_name"),
    ]
    .into_iter()
    .filter_map(|(is_set, setting): (bool, _)| (!is_set).then_some(setting))
    .collect();
    let (detail, remedy) = if !row.get::<_, bool>(0) {
        ("is a primary too".to_owned(), "stop the one that has been replaced".to_owned())
    } else if !lacking.is_empty() {
        (format!("does not copy slot {name}"), format!("give it {}", lacking.join(", ")))
    } else if is_synced == Some(false) {
        (
            format!("has a slot {name} of its own, which keeps it from copying the primary's"),
            format!("run there: SELECT pg_drop_replication_slot('{name}')"),
        )
    } else if is_synced.is_none() && has_slot {
        (
            format!("has no usable copy of slot {name} yet"),
            "give its primary_conninfo a dbname, and let the connector stream for a while"
                .to_owned(),
        )
    } else if !listed.is_empty() && !listed.contains(&physical_slot) {
        (
            "may fall behind the connector".to_owned(),
            format!("add {physical_slot} to the primary's synchronized_standby_slots"),
        )
    } else {
        let state = if has_slot { "has a copy of" } else { "is set to copy" };
        return Ok(Finding::pass(Subject::Failover, format!("{standby} {state} slot {name}")));
    };
    Ok(warn(format!("{standby} {detail}"), remedy))
}

fn unusable(fault: impl Into<Fault>) -> Finding {
    let halt = fault.into().into_halt();
    warn(halt.cause(), halt.remedy())
}

fn warn(detail: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding::warn(Subject::Failover, detail, remedy)
}
