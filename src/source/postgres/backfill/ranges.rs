//! The queries that plan a table's backfill: a sample of its keys, and the writers to wait for.

use std::collections::HashMap;
use std::sync::Mutex;

use super::select::Select;
use crate::model::{Key, ReadRequest, TableName};
use crate::runtime::lock;
use crate::source::driver::key_ranges::{KeyIndex, quantiles};
use crate::source::postgres::catalog::DESCENDANTS;
use crate::source::postgres::conn::{Client, Copy, QueryError, QueryResult};

/// A table of fewer pages is read as one range.
const PAGES_TO_DIVIDE: f64 = 256.0;
const PAGES_TO_SAMPLE: f64 = 128.0;

pub(super) struct SampledIndex<'a> {
    pub client: &'a mut Client,
    pub select: &'a Select,
    /// The id of the table or partition that is read.
    pub stored_in: u32,
}

impl KeyIndex for SampledIndex<'_> {
    type Error = QueryError;

    async fn last_key(&mut self) -> QueryResult<Option<Key>> {
        let columns = Vec::from_iter(0..self.select.key_length());
        let rows = Copy::all(self.client, &self.select.largest_key(), columns.len()).await?;
        Ok(rows.last().map(|row| row.key(&columns)))
    }

    async fn split_keys(&mut self, last: &Key, parts: usize) -> QueryResult<Vec<Key>> {
        let size = "SELECT pg_catalog.pg_relation_size($1::oid)::float8 / current_setting('block_size')::int";
        let pages: f64 = self.client.value(size, &[&self.stored_in]).await?;
        if pages < PAGES_TO_DIVIDE {
            return Ok(Vec::new());
        }
        let columns = Vec::from_iter(0..self.select.key_length());
        let sample = self.select.sample_keys(100.0 * PAGES_TO_SAMPLE / pages, last);
        let sample = Copy::all(self.client, &sample, columns.len()).await?;
        Ok(quantiles(&sample, parts).map(|row| row.key(&columns)).collect())
    }
}

/// The transactions that were writing to a table when its plan was first asked for.
#[derive(Default)]
pub(crate) struct EarlyWriters(Mutex<HashMap<TableName, (u64, Vec<i64>)>>);

impl EarlyWriters {
    /// Whether they have all ended. Writers that came later do not count, or a busy table would
    /// wait for ever.
    pub async fn have_ended(
        &self,
        client: &mut Client,
        request: &ReadRequest,
        table: u32,
        standby: bool,
    ) -> QueryResult<bool> {
        let (name, epoch) = (&request.table, request.read_id.epoch);
        let mut writers = if standby {
            // A standby does not know who writes where, so the oldest running transaction stands for all.
            let bounds = "SELECT pg_snapshot_xmin(s)::text::int8, pg_snapshot_xmax(s)::text::int8 FROM pg_current_snapshot() s";
            let bounds = client.row(bounds, &[]).await?;
            (bounds.get(0)..bounds.get(1)).collect()
        } else {
            let writers = format!(
                "{DESCENDANTS}, locks AS MATERIALIZED (SELECT * FROM pg_catalog.pg_locks WHERE granted)
                 SELECT array(
                    SELECT own.transactionid::text::int8 FROM locks held JOIN locks own USING (virtualtransaction)
                    WHERE held.relation IN (TABLE family) AND held.mode <> 'AccessShareLock'
                      AND held.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
                      AND own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock')"
            );
            client.value::<Vec<i64>>(&writers, &[&table]).await?
        };
        writers.sort_unstable();
        let mut tables = lock(&self.0);
        let known = tables.remove(name).filter(|(asked_in, _)| *asked_in == epoch);
        let first_ask = known.is_none();
        let mut early = known.map_or_else(|| writers.clone(), |(_, early)| early);
        early.retain(|writer| writers.binary_search(writer).is_ok());
        if early.is_empty() {
            return Ok(true);
        }
        if first_ask {
            tracing::info!(
                "the backfill of {name} waits for transactions that were writing to it before it was captured"
            );
        }
        tables.insert(name.clone(), (epoch, early));
        Ok(false)
    }
}
