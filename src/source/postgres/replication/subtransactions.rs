//! Finds the subtransactions of a streamed transaction that were rolled back.
//!
//! The stream's abort messages are not enough. If the server has spilled a large subtransaction to its own
//! disk before it streams it, as after a reconnect, it forgets that it has streamed it, and
//! sends no abort. The commit log knows, and asking it leaves nothing to remember for each one.

use super::streamed::{Spilled, unstreamable};
use crate::source::postgres::conn::{Client, QueryResult};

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

/// Those that `run` has messages of, in ascending order. `transaction` has committed.
pub(crate) async fn rolled_back(
    client: &mut Client,
    transaction: u32,
    run: &[Spilled],
) -> QueryResult<Vec<u32>> {
    let xids = run.iter().map(|it| it.xid).filter(|&xid| xid != transaction);
    let mut asked: Vec<_> = xids.map(i64::from).collect();
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    asked.sort_unstable();
    asked.dedup();
    asked.push(transaction.into());
    let rows = client.rows(NOT_KEPT, &[&asked]).await?;
    let xids = rows.iter().map(|row| {
        let xid = u32::try_from(row.get::<_, i64>(0)).ok();
        xid.filter(|&xid| xid != transaction && !row.get::<_, bool>(1))
    });
    let unknown = || unstreamable(transaction, "has savepoints whose fate the server cannot tell");
    Ok(xids.collect::<Option<_>>().ok_or_else(unknown)?)
}
