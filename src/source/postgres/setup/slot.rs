//! The replication slot: finding it, checking it against the stored state, and taking it over.

use std::sync::Arc;
use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::json;

use crate::model::{Expiry, Fault, Halt, HaltCode, LogUse, Position};
use crate::source::LogReport;
use crate::source::postgres::conn::{
    Client, QueryResult, START_AFRESH, Target, Wire, parse_position, sql,
};

pub(crate) const FAILOVER_VERSION_MIN: i32 = 17_0000;

const SLOT: &str = "
    SELECT s.plugin::text = 'pgoutput' AND s.database = current_database(), s.confirmed_flush_lsn::text,
           s.wal_status = 'lost' OR (to_jsonb(s) ->> 'conflicting')::bool
               OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
           s.active_pid, a.application_name, s.restart_lsn::text, s.safe_wal_size,
           (to_jsonb(s) ->> 'failover')::bool, (to_jsonb(s) ->> 'synced')::bool AND pg_catalog.pg_is_in_recovery(),
           extract(epoch FROM nullif(current_setting('idle_replication_slot_timeout', true), '0')::interval)::int8,
           floor(extract(epoch FROM pg_catalog.clock_timestamp() - (to_jsonb(s) ->> 'inactive_since')::timestamptz))::int8
    FROM pg_catalog.pg_replication_slots s LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = s.active_pid
    WHERE s.slot_name::text = $1";

pub(crate) struct Slot {
    /// `None` while the slot is being created.
    pub confirmed: Option<Position>,
    is_lost: bool,
    holder: Option<(i32, String)>,
    /// The oldest log that it keeps.
    restart: Option<Position>,
    room_bytes: Option<i64>,
    expiry: Option<Expiry>,
    pub is_for_failover: bool,
    /// A standby's copy of the primary's slot, which cannot be read until a promotion.
    is_copy: bool,
}

impl Slot {
    pub fn log_use(&self, head: Position) -> LogUse {
        LogUse {
            retained_bytes: self.restart.map(|restart| head.bytes_since(restart)),
            room_bytes: self.room_bytes.map(|bytes| u64::try_from(bytes).unwrap_or(0)),
            room_limit: ["the slot holds", "max_slot_wal_keep_size", "the slot"],
            expiry: self.expiry.filter(|_| !self.is_lost && !self.is_copy),
        }
    }
}

/// The slot and the end of the log, at one moment.
pub(crate) struct SlotReport {
    pub head: Position,
    pub name: String,
    slot: Option<Slot>,
    our_name: String,
    target: Arc<Target>,
}

pub(crate) async fn report(client: &mut Client) -> QueryResult<SlotReport> {
    let (name, our_name) = (client.target.config.slot.clone(), client.target.application_name());
    let slot = find(client).await?;
    let head = super::server::head(client).await?;
    Ok(SlotReport { head, name, slot, our_name, target: client.target.clone() })
}

impl SlotReport {
    pub fn exists(&self) -> bool {
        self.slot.is_some()
    }

    pub fn confirmed(&self) -> Option<Position> {
        self.slot.as_ref()?.confirmed
    }

    pub fn to_log_report(&self) -> LogReport {
        let (name, exists) = (&self.name, self.exists());
        let log_use = self.slot.as_ref().map(|slot| slot.log_use(self.head)).unwrap_or_default();
        let (retained, room) = (log_use.retained_bytes, log_use.room_bytes);
        let line = match (exists, retained.map(HumanBytes), room.map(HumanBytes)) {
            (false, ..) => format!("{name} does not exist"),
            (_, None, _) => format!("{name} retains no log"),
            (_, Some(retained), None) => format!("{name} retains {retained} of log, with no limit"),
            (_, Some(retained), Some(room)) => {
                format!("{name} retains {retained} of log, with room for {room} more")
            }
        };
        let json =
            json!({"name": name, "exists": exists, "retained_bytes": retained, "room_bytes": room});
        LogReport {
            head: self.head,
            other_heads: Default::default(),
            log_use,
            acknowledged: self.confirmed(),
            is_read_by_us: self.holder().is_some_and(|(_, holder)| *holder == self.our_name),
            other_reader: self.check_free().err(),
            holder: format!("slot {name}"),
            status_line: ("Slot", line),
            status_json: ("slot", json),
        }
    }

    pub fn check_covers(&self, position: Position) -> Result<(), Halt> {
        check_covers(self.slot.as_ref(), &self.target, position)
    }

    /// Makes sure that nothing but this connector is reading from it.
    pub fn check_free(&self) -> Result<(), Halt> {
        match self.holder().filter(|(_, holder)| *holder != self.our_name) {
            Some((pid, holder)) => Err(in_use(&self.name, *pid, holder).into_halt()),
            None => Ok(()),
        }
    }

    fn holder(&self) -> Option<&(i32, String)> {
        self.slot.as_ref()?.holder.as_ref()
    }
}

/// Whether there is a slot of our name, whoever it belongs to.
pub(crate) async fn exists(client: &mut Client) -> QueryResult<bool> {
    let name = client.target.config.slot.clone();
    Ok(!client.rows(SLOT, &[&name]).await?.is_empty())
}

pub(crate) async fn find(client: &mut Client) -> QueryResult<Option<Slot>> {
    let name = client.target.config.slot.clone();
    let Some(row) = client.rows(SLOT, &[&name]).await?.pop() else { return Ok(None) };
    if row.get::<_, Option<bool>>(0) != Some(true) {
        let cause = format!("slot {name} belongs to another database, or does not use pgoutput");
        return Err(Halt::bad_config(cause, "choose another slot.name").into());
    }
    let flag = |column: usize| row.get::<_, Option<bool>>(column).unwrap_or_default();
    let seconds = |column: usize| u64::try_from(row.get::<_, Option<i64>>(column)?).ok();
    let text = |column: usize| row.get::<_, Option<&str>>(column);
    // A service that stops an idle server also resets the time that the server shows.
    let by_service = client.target.service().idle_slot_seconds_max().map(|limit_seconds| Expiry {
        limit_seconds,
        used_seconds: row.get::<_, Option<i32>>(3).map(|_holder| 0),
        name: ["the slot has been idle for", "the 40 hours that Neon allows", "the slot"],
    });
    let by_setting = seconds(9).map(|limit_seconds| Expiry {
        limit_seconds,
        used_seconds: Some(seconds(10).unwrap_or(0)),
        name: ["the slot has been idle for", "idle_replication_slot_timeout", "the slot"],
    });
    Ok(Some(Slot {
        confirmed: text(1).map(parse_position).transpose()?,
        is_lost: flag(2),
        holder: row.get::<_, Option<i32>>(3).map(|pid| (pid, text(4).unwrap_or("").to_owned())),
        restart: text(5).map(parse_position).transpose()?,
        room_bytes: row.get(6),
        is_for_failover: flag(7),
        is_copy: flag(8),
        expiry: by_setting.into_iter().chain(by_service).min_by_key(|it| it.limit_seconds),
    }))
}

/// Finds the slot and makes sure that no one is using it. Only after fencing may this be called:
/// it ends the connection of this connector's previous instance.
pub(crate) async fn claim(client: &mut Client) -> QueryResult<Option<Slot>> {
    let (name, ours) = (client.target.config.slot.clone(), client.target.application_name());
    for _ in 0..500 {
        match find(client).await? {
            Some(Slot { is_copy: true, .. }) => {
                let cause =
                    format!("it is a standby, whose copy of slot {name} awaits a promotion");
                return Err(client.target.unreachable(cause).into());
            }
            Some(Slot { holder: Some((pid, holder)), .. }) if holder == ours => {
                client.rows("SELECT pg_catalog.pg_terminate_backend($1)", &[&pid]).await?;
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Some(Slot { holder: Some((pid, holder)), .. }) => {
                return Err(in_use(&name, pid, &holder).into());
            }
            free => return Ok(free),
        }
    }
    Err(unavailable(format!("slot {name} is still in use by an earlier instance")).into())
}

/// Makes sure that a slot can be created.
pub(super) async fn check_room(client: &mut Client) -> QueryResult<()> {
    let room = "SELECT count(*) < current_setting('max_replication_slots')::int FROM pg_catalog.pg_replication_slots";
    if client.value(room, &[]).await? {
        return Ok(());
    }
    let cause = format!("{} has no free replication slot", client.target);
    let remedy =
        "drop a slot that is not in use, or raise max_replication_slots and restart the server";
    Err(Fault::Retriable(Halt::new(HaltCode::SlotUnavailable, cause, remedy)).into())
}

/// Creates the slot. Every transaction before the position that it gives is visible to queries.
pub(crate) async fn create(client: &mut Client, standby: bool) -> QueryResult<Position> {
    let name = client.target.config.slot.clone();
    tracing::info!("creating slot {name}, which waits for the transactions that are open");
    let failover = if wants_failover(client, standby) { ", failover => true" } else { "" };
    let create = format!(
        "SELECT lsn::text FROM pg_catalog.pg_create_logical_replication_slot($1::text::name, 'pgoutput'{failover})"
    );
    Ok(parse_position(&client.value::<String>(&create, &[&name]).await?)?)
}

/// Brings a slot that is older than `slot.failover` in step with it. It is never turned off, as
/// whoever runs the cluster may have turned it on.
pub(crate) fn enable_failover(
    slot: &Slot,
    client: &Client,
    wire: &mut Wire,
    standby: bool,
) -> Result<(), Fault> {
    if wants_failover(client, standby) && !slot.is_for_failover {
        let name = &client.target.config.slot;
        wire.command(&format!("ALTER_REPLICATION_SLOT {} (FAILOVER true)", sql::identifier(name)))?;
        tracing::info!("slot {name} is now a failover slot");
    }
    Ok(())
}

fn wants_failover(client: &Client, standby: bool) -> bool {
    client.target.config.failover && client.version >= FAILOVER_VERSION_MIN && !standby
}

/// A slot of this name that is past `position` is someone else's by now, and is left.
pub(crate) async fn remove(client: &mut Client, position: Position) -> QueryResult<bool> {
    let is_ours = |slot: Slot| slot.confirmed.is_some_and(|confirmed| confirmed <= position);
    if !find(client).await?.is_some_and(is_ours) {
        return Ok(false);
    }
    claim(client).await?;
    // Judged again in the statement, as this instance may have been suspended meanwhile.
    let drop =
        "SELECT pg_catalog.pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots
                WHERE slot_name::text = $1 AND confirmed_flush_lsn <= $2::text::pg_lsn";
    let name = client.target.config.slot.clone();
    Ok(!client.rows(drop, &[&name, &position.to_string()]).await?.is_empty())
}

/// Drops the slot for a fresh start. `head` is older than our fence, so a slot that is past it may
/// be a successor's.
pub(crate) async fn replace(client: &mut Client, head: Position) -> QueryResult<()> {
    if remove(client, head).await? || !exists(client).await? {
        return Ok(());
    }
    let name = &client.target.config.slot;
    Err(unavailable(format!("slot {name} has moved on since this instance connected")).into())
}

/// Moves the slot on to `position`, if it is short of that. Fails if something else is reading from it.
pub(crate) async fn advance(client: &mut Client, position: Position) -> QueryResult<()> {
    claim(client).await?;
    let advance = "SELECT pg_catalog.pg_replication_slot_advance(slot_name, $2::text::pg_lsn)::text
                   FROM pg_catalog.pg_replication_slots
                   WHERE slot_name::text = $1 AND confirmed_flush_lsn < $2::text::pg_lsn";
    let name = client.target.config.slot.clone();
    client.rows(advance, &[&name, &position.to_string()]).await.map(drop)
}

/// Drops the slot if it exists. Fails if something else is reading from it.
pub(crate) async fn discard(client: &mut Client) -> QueryResult<()> {
    if claim(client).await?.is_some() {
        let name = client.target.config.slot.clone();
        client.rows("SELECT pg_catalog.pg_drop_replication_slot($1::text::name)", &[&name]).await?;
    }
    Ok(())
}

/// Makes sure that the slot still has everything from `position` on. Asked for less than it has,
/// the server would skip ahead without a word.
pub(crate) fn check_covers(
    slot: Option<&Slot>,
    target: &Target,
    position: Position,
) -> Result<(), Halt> {
    let (name, stored) = (&target.config.slot, format!("the stored position is {position}"));
    let why = target.service().drops_slots().map(|rule| format!("; {rule}")).unwrap_or_default();
    let (code, cause) = match slot {
        None => (HaltCode::SlotMissing, format!("slot {name} is gone, and {stored}{why}")),
        Some(Slot { is_lost: true, .. }) => {
            (HaltCode::SlotLost, format!("the server has invalidated slot {name}, and {stored}"))
        }
        Some(Slot { confirmed: Some(confirmed), .. }) if *confirmed <= position => return Ok(()),
        Some(Slot { confirmed, .. }) => {
            let confirmed = confirmed.map_or("a new position".to_owned(), |it| it.to_string());
            let cause = format!(
                "slot {name} is at {confirmed}, past the stored position {position}: it was recreated, or something else read from it"
            );
            (HaltCode::SlotAhead, cause)
        }
    };
    Err(Halt::new(code, cause, START_AFRESH))
}

fn in_use(name: &str, pid: i32, holder: &str) -> Fault {
    unavailable(format!("slot {name} is in use by process {pid} ({holder})"))
}

fn unavailable(cause: String) -> Fault {
    let remedy = "stop whatever uses it, or choose another slot.name";
    Fault::Retriable(Halt::new(HaltCode::SlotUnavailable, cause, remedy))
}
