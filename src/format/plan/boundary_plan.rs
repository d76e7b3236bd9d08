//! The plans for a transaction's BEGIN and END records, which may be as many as the rows.

use std::sync::Arc;

use super::frame::Frame;
use super::outcomes::Outcomes;
use super::planner::Planner;
use super::record_plan::Buffers;
use crate::format::debezium::transaction_metadata::{self, Boundary, OpenTransaction};
use crate::model::{Fault, Records, Table};

pub(crate) struct BoundaryPlan {
    topic: String,
    /// A plan reads a row, so the transaction's counts are the one row of this.
    table: Arc<Table>,
    outcomes: [Outcomes; 2],
}

impl BoundaryPlan {
    pub fn new(topic: &str) -> Self {
        let table = Arc::new(transaction_metadata::counts_table());
        Self { topic: topic.to_owned(), table, outcomes: Default::default() }
    }

    pub fn write(
        &mut self,
        boundary: Boundary,
        open: &OpenTransaction,
        planner: &mut Planner,
        Buffers { output, workspace }: &mut Buffers,
        records: &mut Records,
    ) -> Result<(), Fault> {
        let counts = open.counts(boundary);
        let event = open.event(&self.table, &counts);
        let mut frame = Frame::new(&event, None, Some(&counts), planner.dialect, workspace);
        frame.metadata.order = open.totals();
        let plan = |frame: &mut Frame<'_>| {
            planner.plan_control(transaction_metadata::template(&self.topic, boundary), frame)
        };
        self.outcomes[boundary as usize].write(&mut frame, plan, output, records).map(drop)
    }
}
