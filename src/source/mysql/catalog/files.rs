//! The binlog's files, and where it ends.

use std::collections::HashMap;

use mysql_common::Row;

use crate::model::{Fault, Halt, HaltCode};
use crate::source::mysql::conn::{Client, sql};
use crate::source::mysql::gtid::DomainGtids;
use crate::source::mysql::position::Coordinates;

pub(super) struct LogStatus {
    pub end: Coordinates,
    /// `binlog-do-db` and `binlog-ignore-db`.
    pub only_databases: String,
    pub ignored_databases: String,
}

pub(super) async fn status(client: &mut Client) -> Result<LogStatus, Fault> {
    let has_old_name = client.is_mariadb || client.version < (8, 2, 0);
    let rows: Vec<Row> = client
        .rows(if has_old_name { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" })
        .await?;
    let text = |column| {
        rows.first().and_then(|row| row.get_opt::<String, _>(column)?.ok()).unwrap_or_default()
    };
    let end = Coordinates::new(text(0), text(1).parse().unwrap_or(0));
    Ok(LogStatus { end, only_databases: text(2), ignored_databases: text(3) })
}

/// No transaction that a query has seen lies beyond it. MariaDB's moves as they become visible.
pub(crate) async fn end(client: &mut Client) -> Result<Coordinates, Fault> {
    let end = if client.is_mariadb {
        let mut values: HashMap<String, String> =
            client.rows("SHOW STATUS LIKE 'binlog_snapshot_%'").await?.into_iter().collect();
        let mut value = |name| values.remove(name).unwrap_or_default();
        Coordinates::new(
            value("Binlog_snapshot_file"),
            value("Binlog_snapshot_position").parse().unwrap_or(0),
        )
    } else {
        status(client).await?.end
    };
    if end.is_valid() {
        return Ok(end);
    }
    let cause =
        format!("{} has no binlog, or numbers its files beyond eight million", client.target);
    Err(Fault::Retriable(Halt::new(HaltCode::SourceSettings, cause, "run `rowferry check FILE`")))
}

/// The end of each file that the server has, the oldest first.
pub(crate) async fn list(client: &mut Client) -> Result<Vec<Coordinates>, Fault> {
    let end = |row: Row| {
        Some(Coordinates::new(row.get_opt::<String, _>(0)?.ok()?, row.get_opt(1)?.ok()?))
    };
    let files: Option<Vec<_>> =
        client.rows("SHOW BINARY LOGS").await?.into_iter().map(end).collect();
    files.filter(|files| !files.is_empty()).ok_or_else(|| client.target.malformed())
}

/// The start of the oldest file.
pub(crate) async fn first(client: &mut Client) -> Result<Coordinates, Fault> {
    Ok(Coordinates::start_of(list(client).await?.swap_remove(0).file))
}

/// MariaDB's position there; `None` unless an event starts there. The server may read that far.
pub(crate) async fn domains_at(
    client: &mut Client,
    at: &Coordinates,
) -> Result<Option<DomainGtids>, Fault> {
    let text: Option<String> = client
        .row(&format!("SELECT BINLOG_GTID_POS({}, {})", sql::literal(&at.file), at.offset))
        .await?;
    text.map(|text| text.parse().map_err(|_| client.target.malformed())).transpose()
}
