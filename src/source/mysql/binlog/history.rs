//! Checks that a server's binlog continues from our position.
//!
//! With GTIDs, any server will do that has every one that we have passed, and still has the binlog
//! of all its others. So a promoted replica needs nothing special. Without them, only one server will.

use std::fmt::Display;

use crate::model::{Checkpoint, Fault, Halt, HaltCode};
use crate::source::identity::SourceIdentity;
use crate::source::mysql::catalog::files;
use crate::source::mysql::catalog::variables::Variables;
use crate::source::mysql::conn::{Client, Target};
use crate::source::mysql::gtid::{BinlogPosition, DomainGtid, DomainGtids, GtidSet};
use crate::source::mysql::position::{FilePosition, Place, ResumeToken, Retained, lost_own};

const SHOWN_BYTES_MAX: usize = 400;
const AFRESH: &str = "start afresh with `rowferry reset FILE`";

/// The checkpoint's place in this server's log. Its position is no earlier than the checkpoint's.
pub(crate) async fn resumable(
    client: &mut Client,
    checkpoint: &Checkpoint,
) -> Result<ResumeToken, Fault> {
    let token = ResumeToken::stored(checkpoint)?;
    let is_elsewhere = is_elsewhere(&client.target, checkpoint)?;
    let was_mariadb = matches!(&token.place, Place::File(place) if place.domains.is_some());
    if was_mariadb != client.is_mariadb {
        let cause = format!(
            "the stored position is {}'s, and this is {}",
            if was_mariadb { "MariaDB" } else { "MySQL" },
            client.target
        );
        return Err(Halt::new(
            HaltCode::SourceChanged,
            cause,
            format!("point the connector back, or {AFRESH}"),
        )
        .into());
    }
    let place = match token.place {
        Place::Gtids(place) => {
            Place::Gtids(by_gtids(client, place, checkpoint, is_elsewhere).await?)
        }
        Place::File(place) if was_mariadb => {
            Place::File(by_domains(client, place, checkpoint, is_elsewhere).await?)
        }
        Place::File(place) => {
            match place.by_gtids().filter(|_| checkpoint.partly_delivered.is_none()) {
                Some(converted) if client.has_gtids().await? => {
                    Place::Gtids(by_gtids(client, converted, checkpoint, is_elsewhere).await?)
                }
                _ if is_elsewhere => {
                    return Err(other_server(&client.target, checkpoint, "has no GTIDs")?.into());
                }
                _ => Place::File(by_offset(client, place).await?),
            }
        }
    };
    Ok(ResumeToken { place, ..token })
}

/// Whether the checkpoint was stored while reading another server.
pub(crate) fn is_elsewhere(target: &Target, checkpoint: &Checkpoint) -> Result<bool, Halt> {
    let stored = SourceIdentity::of(checkpoint)?.system;
    Ok(!stored.is_empty() && stored != target.server_id())
}

pub(crate) async fn retained(client: &mut Client, place: &Place) -> Result<Retained, Fault> {
    if let Place::Gtids(_) = place {
        return client.purged().await.map(Retained::AllBut);
    }
    let first = files::first(client).await?;
    Ok(match client.is_mariadb {
        true => Retained::After(files::domains_at(client, &first).await?.unwrap_or_default()),
        false => Retained::From(first),
    })
}

async fn by_gtids(
    client: &mut Client,
    mut place: BinlogPosition,
    checkpoint: &Checkpoint,
    is_elsewhere: bool,
) -> Result<BinlogPosition, Fault> {
    if !client.has_gtids().await? {
        let cause = format!(
            "{} no longer has gtid_mode=ON, and the stored position is a GTID set",
            client.target
        );
        let remedy = format!("turn it on again; if anything was written meanwhile, {AFRESH}");
        return Err(Halt::new(HaltCode::SourceSettings, cause, remedy).into());
    }
    let (owned, executed) = (client.owned().await?, client.executed().await?);
    let mut delivered = place.gtids.clone();
    let split = checkpoint.split.iter().filter_map(|it| it.global_id.as_ref()?.parse().ok());
    split.for_each(|gtid| delivered.insert(gtid));
    let missing = delivered.without(&executed);
    if !missing.is_empty() {
        let (target, cause) = (&client.target, lacks(&client.target, shown(&missing)));
        // A commit reaches us before it counts as executed, and may wait long for a replica.
        if owned.contains_all(&missing) {
            return Err(Fault::Unreachable(format!("{cause}, which it is still committing")));
        }
        let mut sources = missing.sources().map(|(source, _)| source.uuid.to_string());
        return Err(gtids_missing(cause, sources.any(|uuid| uuid == target.server_id())));
    }
    let lost = client.purged().await?.without(&place.gtids);
    if !lost.is_empty() {
        return Err(purged_undelivered(&client.target, &lost).into());
    }
    if is_elsewhere && Cluster::of(client).await? != Cluster::None {
        place.last = None;
    }
    Ok(place)
}

async fn by_offset(client: &mut Client, place: FilePosition) -> Result<FilePosition, Fault> {
    let (files, at) = (files::list(client).await?, &place.at);
    if files.iter().any(|end| end.file == at.file && end.offset >= at.offset) {
        Ok(place)
    } else if files[0].packed() > at.packed() {
        Err(purged(&client.target, format_args!("those from {at} on")).into())
    } else {
        Err(lost_own(lacks(&client.target, format_args!("those up to {at}"))).into())
    }
}

async fn by_domains(
    client: &mut Client,
    mut place: FilePosition,
    checkpoint: &Checkpoint,
    is_elsewhere: bool,
) -> Result<FilePosition, Fault> {
    let cluster = if is_elsewhere { Cluster::of(client).await? } else { Cluster::None };
    place.last.take_if(|_| cluster == Cluster::SharedGtids);
    let passed = place.domains.clone().unwrap_or_default();
    // A server can be told to forget a domain.
    let is_ours = |found: &DomainGtids| {
        let is_reduced = !is_elsewhere && found.iter().next().is_some();
        *found == passed || (is_reduced && found.iter().all(|it| passed.of(it.domain) == Some(it)))
    };
    if let Some(found) = files::domains_at(client, &place.at).await?.filter(is_ours) {
        return Ok(FilePosition { domains: Some(found), ..place });
    }
    let logged: DomainGtids = client.gtids("SELECT @@GLOBAL.gtid_binlog_state").await?;
    // A replica that began from a backup has not logged what that held.
    let applied: DomainGtids = client.gtids("SELECT @@GLOBAL.gtid_slave_pos").await?;
    let split = checkpoint.split.iter().filter_map(|it| it.global_id.as_ref()?.parse().ok());
    let has = |gtid: DomainGtid| {
        logged.iter().any(|it| it.covers(gtid)) || applied.of(gtid.domain) == Some(gtid)
    };
    if let Some(missing) = passed.iter().chain(split).find(|&gtid| !has(gtid)) {
        let own: u32 = client.row("SELECT @@server_id").await?;
        return Err(gtids_missing(lacks(&client.target, missing), missing.server == own));
    }
    let first = files::first(client).await?;
    let gone = files::domains_at(client, &first).await?.unwrap_or_default();
    if !passed.has_reached(&gone) {
        return Err(purged(&client.target, format_args!("those up to {gone}")).into());
    }
    if cluster == Cluster::GaleraWithOwnGtids {
        return Err(other_server(
            &client.target,
            checkpoint,
            "is from a Galera node without wsrep_gtid_mode",
        )?
        .into());
    } else if checkpoint.partly_delivered.is_some() {
        return Err(other_server(
            &client.target,
            checkpoint,
            "is inside a transaction that Debezium began",
        )?
        .into());
    }
    Ok(place.moved_to(first))
}

/// Each member of a cluster can give a commit a time of its own.
#[derive(PartialEq, Eq)]
enum Cluster {
    None,
    SharedGtids,
    /// MariaDB's nodes then number the same transactions differently.
    GaleraWithOwnGtids,
}

impl Cluster {
    async fn of(client: &mut Client) -> Result<Self, Fault> {
        let variables = Variables::read(
            client,
            &[&["wsrep_on", "wsrep_gtid_mode", "group_replication_group_name"]],
        )
        .await?;
        Ok(match (variables.get("wsrep_on"), variables.get("wsrep_gtid_mode")) {
            ("ON", "OFF") => Self::GaleraWithOwnGtids,
            ("ON", _) => Self::SharedGtids,
            _ if variables.get("group_replication_group_name").is_empty() => Self::None,
            _ => Self::SharedGtids,
        })
    }
}

fn other_server(target: &Target, checkpoint: &Checkpoint, why: &str) -> Result<Halt, Halt> {
    let (stored, now) = (SourceIdentity::of(checkpoint)?.system, target.server_id());
    let cause = format!(
        "{target} is server {now}, and the stored position, which {why}, holds only in the binlog of {stored}"
    );
    Ok(Halt::new(
        HaltCode::SourceChanged,
        cause,
        format!("point the connector at that server, or {AFRESH}"),
    ))
}

fn lacks(target: &Target, which: impl Display) -> String {
    format!("{target} lacks transactions that have been delivered: {which}")
}

/// A replica may be catching up with another's transactions, but not with its own.
fn gtids_missing(cause: String, are_own: bool) -> Fault {
    if are_own {
        return lost_own(cause).into();
    }
    let remedy = format!(
        "point the connector at a server that has them, or let this one catch up; if they are lost, {AFRESH}"
    );
    Fault::Retriable(Halt::new(HaltCode::GtidsMissing, cause, remedy))
}

pub(super) fn purged_undelivered(target: &Target, lost: &GtidSet) -> Halt {
    purged(target, shown(lost))
}

fn purged(target: &Target, which: impl Display) -> Halt {
    Halt::new(
        HaltCode::GtidsPurged,
        format!("{target} has no binlog of transactions that have not been delivered: {which}"),
        format!(
            "point the connector at a replica that still has it; otherwise have the binlog kept for longer, as `rowferry check FILE` says, and {AFRESH}"
        ),
    )
}

fn shown(set: &GtidSet) -> String {
    let text = set.to_string();
    match text.get(..SHOWN_BYTES_MAX).and_then(|start| start.rsplit_once([',', ':'])) {
        Some((start, _)) => format!("{start} and more, {} in all", set.count()),
        None => text,
    }
}
