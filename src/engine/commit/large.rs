//! Transactions larger than a batch: they are sent ahead of their commit, and split if time runs
//! out.

use crate::engine::{Engine, Output, Report};
use crate::model::{Fault, FilePlace, Halt, HaltCode, TableName, Transaction};

impl Engine {
    /// `file_place` is the place of the transaction's latest change.
    #[inline]
    pub(crate) fn release_if_large(
        &mut self,
        transaction: &Transaction,
        file_place: Option<&FilePlace>,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        if !self.batch.must_release() {
            return Ok(());
        }
        // Earlier transactions commit first, so that they neither fail with this one nor use its
        // timeout.
        self.flush(out)?;
        self.released_place = file_place.cloned();
        if self.release(out)? { self.split(transaction, file_place, out) } else { Ok(()) }
    }

    /// A transaction can run out of time without filling another part.
    pub(crate) fn split_if_overdue(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        if !self.deadline.is_overdue(self.now) || self.assembler.is_between_transactions() {
            return Ok(());
        }
        let Some(transaction) = self.assembler.current()? else { return Ok(()) };
        let file_place = self.released_place.take();
        self.release(out)?;
        self.split(&transaction, file_place.as_ref(), out)
    }

    /// A keyless table's read cannot be resumed, so it commits whole, or else at least once.
    pub(crate) fn release_rows(
        &mut self,
        table: &TableName,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        if !self.release(out)? {
            return Ok(());
        } else if self.deadline.settings.splits_keyless {
            self.status_log.report(Report::KeylessInParts { table: table.clone() });
            return self.seal(out);
        }
        let what = format!("table {table} has no key, so its rows go as one, and");
        let otherwise =
            "give the table a primary key, or set snapshot.keyless.oversize=at_least_once";
        Err(self.out_of_time(HaltCode::KeylessTooLarge, &what, otherwise).into())
    }

    /// A chunk has a bounded size, so it commits whole however long that takes.
    pub(crate) fn release_chunk(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        self.flush(out)?;
        self.release(out).map(drop)
    }

    /// Says whether there is no time for another part.
    fn release(&mut self, out: &mut impl Output) -> Result<bool, Fault> {
        self.batch.release();
        Ok(self.deadline.is_last_part(out.release()?))
    }

    /// Commits the records so far. The transaction's schemas, accepted schema changes and signals
    /// wait for its end, as a restart applies it again from its beginning.
    fn split(
        &mut self,
        transaction: &Transaction,
        file_place: Option<&FilePlace>,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        if !self.deadline.settings.splits_transactions {
            let what = match file_place {
                Some(place) => format!("transaction {}", place.event.transaction),
                None => format!("the transaction that commits at {}", transaction.commit),
            };
            let otherwise = "or set transaction.oversize=split";
            return Err(self.out_of_time(HaltCode::TransactionTooLarge, &what, otherwise).into());
        }
        self.emit_reports(out)?;
        let is_first = self.splits.split(transaction, file_place);
        if let Some(split) = self.splits.open() {
            let (transaction, changes) = (split.to_string(), split.changes());
            out.report(Report::Split { transaction, changes, is_first });
        }
        self.assembler.reach_open();
        // A change that was withheld counts as delivered, so the load that covers it is stored too.
        self.backfill.seal();
        self.deadline.seal();
        self.batch.seal();
        self.checkpoints.seal(false);
        out.seal();
        self.commit(out)
    }

    fn out_of_time(&self, code: HaltCode, what: &str, otherwise: &str) -> Halt {
        let millis = self.deadline.settings.timeout.as_millis();
        Halt::new(
            code,
            format!("{what} cannot be sent within transaction.timeout.ms={millis}"),
            format!(
                "raise producer.override.transaction.timeout.ms and the brokers' \
                 transaction.max.timeout.ms, {otherwise}"
            ),
        )
    }
}
