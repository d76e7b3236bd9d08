//! What a file says about one connector.

/// Keys and values in the order of the file, duplicates included.
pub(crate) type Pairs = Vec<(String, String)>;

pub(crate) struct Declaration {
    pub pairs: Pairs,
    /// Only a `KafkaConnector` resource can have one.
    pub state: Option<DeclaredState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeclaredState {
    Running,
    Paused,
    Stopped,
}
