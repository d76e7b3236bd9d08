//! The server's global variables. Only `SHOW` can ask for one that it may not have.

use std::collections::HashMap;

use crate::source::mysql::conn::{Client, QueryResult, sql};

#[derive(Default)]
pub(crate) struct Variables(pub(super) HashMap<String, String>);

impl Variables {
    pub async fn read(client: &mut Client, names: &[&[&str]]) -> QueryResult<Self> {
        let names = names
            .iter()
            .copied()
            .flatten()
            .flat_map(|name| [sql::literal(name), sql::literal(&old_name(name))]);
        let show = format!(
            "SHOW GLOBAL VARIABLES WHERE variable_name IN ({})",
            Vec::from_iter(names).join(", ")
        );
        Ok(Self(client.rows(&show).await?.into_iter().collect()))
    }

    /// Empty if the server has no such variable.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).or_else(|| self.0.get(&old_name(name))).map_or("", String::as_str)
    }
}

/// Those about replicas have had two names, and MariaDB keeps the first.
pub(super) fn old_name(name: &str) -> String {
    name.replace("replica", "slave")
}
