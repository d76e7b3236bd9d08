//! What a source keeps of its tables' definitions, if its log does not repeat them with the rows.

use serde::{Deserialize, Serialize};

use crate::model::{Opaque, Position, Stored};

/// A share of the definitions. Only the source can read it. It commits with the position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SchemaPage {
    pub index: usize,
    /// It holds from here on. A checkpoint that is kept outside Kafka can be behind that.
    pub as_of: Position,
    pub content: Opaque,
}

impl Stored for SchemaPage {
    const NAME: &'static str = "schema page";
}
