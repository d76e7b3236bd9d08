//! Checks the server's settings, and that it is the server that the stored state came from.

use crate::model::{Fault, Finding, Halt, HaltCode, Position, Subject};
use crate::source::identity::SourceIdentity;
use crate::source::postgres::conn::{
    Client, QueryResult, START_AFRESH, Service, Wire, parse_position, tls,
};

#[derive(Default)]
pub(crate) struct System {
    pub id: String,
    pub timeline: u32,
    pub head: Position,
}

pub(crate) async fn check_settings(client: &mut Client) -> QueryResult<()> {
    let settings = "SELECT current_setting('wal_level'), current_setting('max_wal_senders')::int,
                           current_setting('max_replication_slots')::int, pg_catalog.pg_is_in_recovery(),
                           current_setting('synchronous_standby_names') LIKE '%*%'";
    let row = client.row(settings, &[]).await?;
    if row.get(4) {
        tracing::warn!(
            "synchronous_standby_names has *, so the server may take rowferry for its synchronous standby and make \
             commits wait for Kafka; list the real standbys by name"
        );
    }
    let service = client.target.service();
    if service == Service::Aurora && row.get(3) {
        // During a failover, the cluster's endpoint leads to a reader for a moment.
        let cause = format!(
            "{} is a reader, and Aurora streams changes only from its writer",
            client.target
        );
        let remedy = "set database.hostname to the cluster's endpoint";
        return Err(Fault::Retriable(Halt::new(HaltCode::SourceSettings, cause, remedy)).into());
    }
    let raise = |setting| service.set_and_restart(setting, "10");
    let (cause, remedy) =
        match (row.get::<_, &str>(0), row.get::<_, i32>(1), row.get::<_, i32>(2), row.get(3)) {
            (.., true) if client.version < 16_0000 => (
                "is a standby, which can stream changes only from version 16".to_owned(),
                "connect to the primary".to_owned(),
            ),
            (level, .., false) if level != "logical" => {
                (format!("has wal_level={level}"), service.enable_decoding())
            }
            (_, 0, ..) => ("has max_wal_senders=0".to_owned(), raise("max_wal_senders")),
            (_, _, 0, _) => {
                ("has max_replication_slots=0".to_owned(), raise("max_replication_slots"))
            }
            _ => return Ok(()),
        };
    Err(Halt::new(HaltCode::SourceSettings, format!("{} {cause}", client.target), remedy).into())
}

pub(crate) async fn head(client: &mut Client) -> QueryResult<Position> {
    let head =
        "SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn()
                            ELSE pg_catalog.pg_current_wal_flush_lsn() END::text";
    Ok(parse_position(&client.value::<String>(head, &[]).await?)?)
}

/// The settings that do not rule out capture, but that an operator should know of.
pub(crate) async fn findings(client: &mut Client) -> QueryResult<Vec<Finding>> {
    let settings = "
        SELECT current_setting('max_slot_wal_keep_size'),
               nullif(current_setting('idle_replication_slot_timeout', true), '0'),
               pg_catalog.pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::bool,
               (SELECT version FROM pg_catalog.pg_stat_ssl WHERE pid = pg_catalog.pg_backend_pid()),
               coalesce(inet_client_addr() <<= '127.0.0.0/8' OR inet_client_addr() = '::1', true)";
    let row = client.row(settings, &[]).await?;
    let service = client.target.service();
    let warn = |detail: &str, (setting, value)| {
        Finding::warn(Subject::Retention, detail, service.set(setting, value))
    };
    // These take the number of megabytes alone.
    let size = match service {
        Service::SelfHosted => "'50GB'",
        Service::Supabase => "50GB",
        _ => "51200",
    };
    let mut findings = vec![match row.get(0) {
        "-1" => warn(
            "max_slot_wal_keep_size sets no limit, so the slot of a stopped connector can fill the server's disk",
            ("max_slot_wal_keep_size", size),
        ),
        limit => Finding::pass(
            Subject::Retention,
            format!("the slot is given up once it holds {limit} of log"),
        ),
    }];
    if let Some(timeout) = row.get::<_, Option<&str>>(1) {
        let detail = format!(
            "the server gives up the slot of a connector that has been stopped for {timeout}"
        );
        findings.push(warn(&detail, ("idle_replication_slot_timeout", "0")));
    }
    if row.get(2) {
        let detail =
            "this standby sends no feedback, so a vacuum on the primary can invalidate the slot";
        findings.push(warn(detail, ("hot_standby_feedback", "on")));
    }
    if let Some(rule) = service.drops_slots() {
        let detail = format!("{rule}, and how near that is remains unknown to the server");
        let remedy = "alert on a connector that is not streaming, as one that has lost its slot must start afresh";
        findings.push(Finding::warn(Subject::Retention, detail, remedy));
    }
    let name = service.name();
    findings
        .extend(name.map(|name| Finding::pass(Subject::Database, format!("it runs on {name}"))));
    findings.push(tls::finding(&client.target, row.get(3), row.get(4)));
    Ok(findings)
}

impl System {
    pub fn identify(wire: &mut Wire) -> Result<Self, Fault> {
        let values = wire.command("IDENTIFY_SYSTEM")?;
        let [id, timeline, head, ..] = values.as_slice() else { return Err(wire.malformed()) };
        let timeline = timeline.parse().map_err(|_| wire.malformed())?;
        Ok(Self { id: id.clone(), timeline, head: parse_position(head)? })
    }

    /// Makes sure that this server's history includes everything that we have delivered.
    pub fn check_continues(
        &self,
        wire: &mut Wire,
        stored: &SourceIdentity,
        position: Position,
        acknowledged: Option<Position>,
        standby: bool,
    ) -> Result<(), Fault> {
        // A stream from a standby follows it across a fork without saying so. This server's own
        // slot then shows that what we delivered past the fork came from this history.
        let is_ours =
            |fork: Position| fork >= position || (stored.standby && acknowledged > Some(fork));
        let (id, timeline, earlier) = (&self.id, self.timeline, stored.timeline);
        let cause = if *id != stored.system {
            format!(
                "the server is cluster {id}, and the stored state is of cluster {}",
                stored.system
            )
        } else if timeline < earlier {
            format!(
                "the server is on timeline {timeline}, and the stored state is of the later timeline {earlier}"
            )
        } else if timeline != earlier
            && let fork = self.fork(wire, earlier)?
            && !fork.is_some_and(is_ours)
        {
            let at = fork.map(|fork| format!(" at {fork},")).unwrap_or_default();
            format!(
                "the server is on timeline {timeline}, which left timeline {earlier}{at} before the stored position {position}"
            )
        } else if self.head < position && !standby {
            format!("the server's log ends at {}, before the stored position {position}", self.head)
        } else {
            return Ok(());
        };
        let remedy =
            format!("point the connector at its own server; if that is gone, {START_AFRESH}");
        let halt = Halt::new(HaltCode::SourceChanged, cause, remedy);
        // An old primary may answer for a moment in which its successor does not.
        let is_replaced = *id == stored.system && timeline < earlier;
        Err(match (is_replaced, wire.target.config.hosts.len()) {
            (false, _) => halt.into(),
            (true, 1) => Fault::Retriable(halt),
            (true, _) => Fault::Unreachable(format!(
                "no host is the primary: {} has been replaced, as {}",
                wire.target,
                halt.cause()
            )),
        })
    }

    /// Where this server's history leaves `timeline`, if that is part of it.
    fn fork(&self, wire: &mut Wire, timeline: u32) -> Result<Option<Position>, Fault> {
        let history =
            wire.command(&format!("TIMELINE_HISTORY {}", self.timeline))?.pop().unwrap_or_default();
        let prefix = format!("{timeline}\t");
        Ok(history
            .lines()
            .find_map(|line| line.strip_prefix(&prefix)?.split('\t').next()?.parse().ok()))
    }
}
