//! `replica.identity.autoset.values`: the replica identity that each table is to be given.

use crate::config::syntax::Pattern;
use crate::config::syntax::pattern::split_patterns;
use crate::model::TableName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ReplicaIdentity {
    Default,
    Full,
    Index(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplicaIdentities(Vec<(Pattern, ReplicaIdentity)>);

impl ReplicaIdentities {
    pub(super) fn parse(list: &str) -> Result<Self, String> {
        let entry = |entry: &String| {
            let (pattern, identity) = entry.rsplit_once(':').unwrap_or_default();
            // The server folds the index's name too, as Debezium does not quote it.
            let identity = identity.to_lowercase();
            let identity = match Vec::from_iter(identity.split_whitespace())[..] {
                ["default"] => ReplicaIdentity::Default,
                ["full"] => ReplicaIdentity::Full,
                ["index", name] => ReplicaIdentity::Index(name.to_owned()),
                ["nothing"] => {
                    return Err(format!(
                        "has {entry}, which would make the application's updates and deletes fail; \
                         remove that entry"
                    ));
                }
                _ => {
                    return Err(format!(
                        "has {entry}, but each entry must be a pattern, a colon, and DEFAULT, FULL \
                         or INDEX name"
                    ));
                }
            };
            Ok((Pattern::new(pattern.trim())?, identity))
        };
        split_patterns(list).iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// By the first pattern that matches.
    pub fn of(&self, table: &TableName) -> Option<&ReplicaIdentity> {
        self.0.iter().find(|(pattern, _)| pattern.matches(table)).map(|(_, identity)| identity)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
