//! Reads TOASTed values from the table, but only from the row version that the change wrote.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::{OptionFuture, join};

use crate::model::{Column, Fault, Key, Row, Table, Transaction, Value};
use crate::source::driver::idle::CONNECTION_IDLE_MAX;
use crate::source::postgres::backfill::select::Select;
use crate::source::postgres::catalog::{
    Access, KEYS_PER_STATEMENT, TreeRules, partitions, published, trees,
};
use crate::source::postgres::conn::{Client, Copy, QueryResult, Target, Watermarks};

/// The size that a run of completed rows, and a connection's answer, is aimed at.
pub(crate) const RUN_BYTES: usize = 2 << 20;
/// So many rows are a backlog, and two connections read half each: one spends half of its time
/// on round trips, and on waiting for us.
const SHARED_KEYS_MIN: usize = 256;
pub(crate) const CONNECTIONS: usize = 2;
const ALONE_FOR: Duration = Duration::from_secs(60);
/// A commit reaches us before queries see it: for a moment, or while a synchronous standby lags.
const VISIBILITY_PAUSES_MILLIS: &[u64] = &[1, 2, 5, 10, 25, 50, 100];

/// The row that an update has left, with gaps.
pub(crate) struct Wanted {
    pub table: Arc<Table>,
    pub new: Row,
    pub transaction: Transaction,
}

pub(crate) struct Rereader {
    target: Arc<Target>,
    rules: TreeRules,
    watermarks: Arc<Watermarks>,
    /// Each with the time of its last use.
    clients: [Option<(Instant, Client)>; CONNECTIONS],
    /// Until then, the second connection is not asked.
    alone_until: Instant,
}

impl Rereader {
    pub fn new(target: Arc<Target>, rules: TreeRules, watermarks: Arc<Watermarks>) -> Self {
        Self { target, rules, watermarks, clients: Default::default(), alone_until: Instant::now() }
    }

    /// Answers for the first of `wanted`, which are all of one table, and for at least one.
    pub async fn read(&mut self, wanted: &[Wanted]) -> Result<Vec<Option<Row>>, Fault> {
        let [mut first, mut second] = take(&mut self.clients);
        // Were both to connect at once, the second could take the last connection that is allowed.
        let is_shared = first.is_some()
            && wanted.len() >= SHARED_KEYS_MIN
            && Instant::now() >= self.alone_until;
        let (front, back) = wanted.split_at(wanted.len() / if is_shared { CONNECTIONS } else { 1 });
        let helped = OptionFuture::from(is_shared.then(|| self.read_on(&mut second, back)));
        let (rows, more) = join(self.read_on(&mut first, front), helped).await;
        self.clients = [first, second];
        let mut rows = rows?;
        match more {
            Some(Ok(more)) if rows.len() == front.len() => rows.extend(more),
            // It was refused, or its rows do not follow the first's. They are asked for again.
            Some(_) => self.alone_until = Instant::now() + ALONE_FOR,
            None => {}
        }
        Ok(rows)
    }

    async fn read_on(
        &self,
        kept: &mut Option<(Instant, Client)>,
        wanted: &[Wanted],
    ) -> Result<Vec<Option<Row>>, Fault> {
        let mut count = wanted.len();
        loop {
            let mut client = match kept.take() {
                Some((_, client)) => client,
                None => Client::connect(&self.target).await?,
            };
            let rows = match self.query(&mut client, &wanted[..count]).await {
                Ok(Some(rows)) => rows,
                // Too large. Dropping the connection ends the query.
                Ok(None) => {
                    count = count.div_ceil(8);
                    continue;
                }
                // The table is locked, gone or closed to us. The engine's read will wait, or say why.
                Err(error) if error.is_refusal() => vec![None; count],
                Err(error) => return Err(error.into()),
            };
            client.execute("ROLLBACK").await?;
            *kept = Some((Instant::now(), client));
            return Ok(rows);
        }
    }

    pub fn close_idle(&mut self) {
        for client in &mut self.clients {
            client.take_if(|(since, _)| since.elapsed() >= CONNECTION_IDLE_MAX);
        }
    }

    async fn query(
        &self,
        client: &mut Client,
        wanted: &[Wanted],
    ) -> QueryResult<Option<Vec<Option<Row>>>> {
        let Some(Wanted { table, .. }) = wanted.first() else {
            return Ok(Some(Vec::new()));
        };
        let unknown = || Ok(Some(vec![None; wanted.len()]));
        let access = Access::of(client, &table.name).await?;
        let Some(access) = access.filter(|access| access.blocker().is_none()) else {
            return unknown();
        };
        let lock = access.lock_statement();
        let mut view = self.watermarks.begin(client, &lock).await?.0;
        for &millis in VISIBILITY_PAUSES_MILLIS {
            if wanted.iter().all(|wanted| view.snapshot.sees(wanted.transaction.id)) {
                break;
            }
            client.execute("ROLLBACK").await?;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            view = self.watermarks.begin(client, &lock).await?.0;
        }
        let published = published::by_name(client, &self.rules.publications, &table.name).await?;
        let Some(published) = published.filter(|now| now.table.key_names() == table.key_names())
        else {
            return unknown();
        };
        let Some(access) = access.under_lock(client, published.id).await? else { return unknown() };
        let count_max = if published.is_partitioned { KEYS_PER_STATEMENT } else { usize::MAX };
        let wanted = &wanted[..wanted.len().min(count_max)];
        let keys: Vec<_> = wanted.iter().map(|it| it.new.key(&table.key)).collect();
        let mut select = Select::new(client, &published, None, &access.unreadable).await?;
        if published.may_have_children {
            let mut tree = trees::children(client, &self.rules, published.id).await?;
            if !tree.is_empty() {
                if partitions::would_fill_lock_table(client, published.id, 1).await? {
                    return unknown();
                }
                tree.push(published.id);
                select = select.across(&tree);
            }
        }
        let now = &published.table;
        let mut copy = Copy::start(client, &select.versions(&keys), now.columns.len() + 1).await?;
        let found = copy.read(if keys.len() == 1 { usize::MAX } else { 4 * RUN_BYTES }).await?;
        if !copy.is_finished() {
            return Ok(None);
        }
        let found: HashMap<_, _> =
            found.iter().map(|row| (row.key(&now.key).packed(), row)).collect();
        let place = |then: &Column| {
            now.columns.iter().position(|it| it.name == then.name && it.kind == then.kind)
        };
        let places: Vec<_> = table.columns.iter().map(place).collect();
        // Such a row needs no copy. Values are paired by place, so its last, `xmin`, is passed over.
        let is_unaltered = places.iter().copied().eq((0..now.columns.len()).map(Some));
        let answer = |(key, Wanted { new, transaction, .. }): (&Key, &Wanted)| {
            let row = *found.get(&key.packed())?;
            let values: Vec<_> = row.values().collect();
            let then =
                || places.iter().map(|place| place.and_then(|place| values.get(place).copied()));
            // The same transaction may have changed the row again, past the events in hand.
            let agrees = |(own, found): (Value<'_>, Option<Value<'_>>)| match own {
                Value::Unchanged => matches!(found, Some(Value::Text(_))),
                own => found.is_none_or(|found| found == own),
            };
            let is_version =
                values.last() == Some(&Value::Text(transaction.xid.to_string().as_bytes()));
            (is_version && new.values().zip(then()).all(agrees)).then(|| match is_unaltered {
                true => row.clone(),
                false => then().map(|value| value.unwrap_or(Value::Null)).collect(),
            })
        };
        Ok(Some(keys.iter().zip(wanted).map(answer).collect()))
    }
}
