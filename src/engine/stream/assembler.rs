//! Tracks the open source transaction and the frontier: the position before which all is applied.

use crate::model::{Halt, HaltCode, Position, Transaction};

pub(crate) struct Assembler {
    frontier: Position,
    last_commit: Option<Position>,
    open: Option<Transaction>,
}

impl Assembler {
    pub fn new(frontier: Position, last_commit: Option<Position>) -> Self {
        Self { frontier, last_commit, open: None }
    }

    /// Every transaction that commits before this position has been applied, and no other.
    pub fn frontier(&self) -> Position {
        self.frontier
    }

    pub fn last_commit(&self) -> Option<Position> {
        self.last_commit
    }

    pub fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    pub fn begin(&mut self, transaction: Transaction) -> Result<(), Halt> {
        match self.open.replace(transaction) {
            Some(_) => Err(self.out_of_order("a transaction began inside another")),
            None => Ok(()),
        }
    }

    /// The transaction that a change belongs to, or `None` if it was applied by an earlier run.
    pub fn current(&self) -> Result<Option<Transaction>, Halt> {
        let open =
            self.open.ok_or_else(|| self.out_of_order("a change came outside a transaction"))?;
        // One transaction's end can be the next one's commit position, so equal is new.
        Ok((open.commit >= self.frontier).then_some(open))
    }

    pub fn commit(&mut self, end: Position) -> Result<(), Halt> {
        let open = self.open.ok_or_else(|| self.out_of_order("a commit came with no begin"))?;
        if end <= open.commit {
            return Err(self.out_of_order("a transaction ended before its commit"));
        }
        self.open = None;
        if end > self.frontier {
            self.frontier = end;
            self.last_commit = Some(end);
        }
        Ok(())
    }

    /// Inside a transaction, a keepalive's position says nothing of what has been sent.
    pub fn keepalive(&mut self, position: Position) {
        if self.open.is_none() {
            self.frontier = self.frontier.max(position);
        }
    }

    /// Moves up to the open transaction, as every earlier one has been sent.
    pub fn reach_open(&mut self) {
        self.frontier = self.open.map_or(self.frontier, |open| open.commit.max(self.frontier));
    }

    fn out_of_order(&self, what: &str) -> Halt {
        Halt::new(
            HaltCode::Protocol,
            match self.frontier.is_private() {
                true => what.to_owned(),
                false => format!("{what}, after position {}", self.frontier),
            },
            "connect to the database directly rather than through a proxy, then start again",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn committing_at(lsn: u64) -> Transaction {
        Transaction { id: 1, xid: 1, commit: Position::new(lsn), committed_at_micros: 0 }
    }

    #[test]
    fn a_transaction_that_commits_where_the_last_one_ended_is_applied() {
        let mut assembler = Assembler::new(Position::new(100), None);
        assembler.begin(committing_at(60)).unwrap();
        assert!(assembler.current().unwrap().is_none());
        assembler.commit(Position::new(100)).unwrap();
        assembler.begin(committing_at(100)).unwrap();
        assert!(assembler.current().unwrap().is_some());
    }

    #[test]
    fn a_keepalive_is_progress_only_between_transactions_and_only_forwards() {
        let mut assembler = Assembler::new(Position::new(100), None);
        assembler.keepalive(Position::new(0));
        assembler.begin(committing_at(150)).unwrap();
        assembler.keepalive(Position::new(500));
        assert_eq!(assembler.frontier(), Position::new(100));
        assembler.commit(Position::new(160)).unwrap();
        assembler.keepalive(Position::new(500));
        assert_eq!(assembler.frontier(), Position::new(500));
    }

    #[test]
    fn events_out_of_order_halt() {
        let mut assembler = Assembler::new(Position::new(100), None);
        assert_eq!(assembler.current().unwrap_err().code(), HaltCode::Protocol);
        assert!(assembler.commit(Position::new(200)).is_err());
        assembler.begin(committing_at(150)).unwrap();
        assert!(assembler.begin(committing_at(160)).is_err());
        assert_eq!(assembler.frontier(), Position::new(100));
    }
}
