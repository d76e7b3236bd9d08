//! Finds the subtransactions of a streamed transaction that were rolled back.
//!
//! The stream's abort messages are not enough. If the server has spilled a large subtransaction to its own
//! disk before it streams it, as after a reconnect, it forgets that it has streamed it, and
//! sends no abort. The commit log knows, and asking it leaves nothing to remember for each one.

use super::streamed::{Spilled, unstreamable};
use crate::source::postgres::conn::client::{Client, QueryResult};

/// A subtransaction that was not rolled back is in progress until its transaction's commit shows.
/// The slot's `catalog_xmin` keeps the commit log from being truncated.
const NOT_KEPT: &str = "
    SELECT xid, status IS NULL
    FROM (SELECT pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::text::int8) AS now(recent),
         unnest($1::int8[]) AS xid,
         pg_catalog.pg_xact_status(
             (recent + ((xid - recent + 2147483648) & 4294967295) - 2147483648)::text::xid8) AS status
    WHERE status IS NULL OR status = 'aborted'
    ORDER BY xid";

/// The subtransactions of `transaction` that `run` has messages of.
pub(crate) fn among(run: &[Spilled], transaction: u32) -> Vec<u32> {
    let mut xids: Vec<_> = run.iter().map(|it| it.xid).filter(|&xid| xid != transaction).collect();
    xids.sort_unstable();
    xids.dedup();
    xids
}

/// In ascending order. `transaction` has committed.
pub(super) async fn rolled_back(
    client: &mut Client,
    transaction: u32,
    subtransactions: &[u32],
) -> QueryResult<Vec<u32>> {
    let asked: Vec<_> =
        subtransactions.iter().chain([&transaction]).map(|&n| i64::from(n)).collect();
    let rows = client.rows(NOT_KEPT, &[&asked]).await?;
    let xids = rows.iter().map(|row| {
        let xid = u32::try_from(row.get::<_, i64>(0)).ok();
        xid.filter(|&xid| xid != transaction && !row.get::<_, bool>(1))
    });
    let unknown = || unstreamable(transaction, "has savepoints whose fate the server cannot tell");
    Ok(xids.collect::<Option<_>>().ok_or_else(unknown)?)
}
