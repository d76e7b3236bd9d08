//! Keeps a table's [`Select`] from one chunk to the next, for as long as its definition stays.
//!
//! To describe a table takes four queries of `information_schema`, which cost the server a
//! seventh as much as a chunk's rows. One `SHOW CREATE TABLE` shows whether their answers changed.

use std::collections::VecDeque;
use std::sync::Mutex;

use memchr::memmem;

use super::select::Select;
use crate::model::TableName;
use crate::runtime::lock;
use crate::source::mysql::conn::{Client, QueryResult, sql};

/// More than are read at once under the default settings.
const TABLES_MAX: usize = 8;

/// Each with the definition that it was made from. The latest is at the back.
#[derive(Default)]
pub(super) struct Descriptions(Mutex<VecDeque<(Vec<u8>, Select)>>);

impl Descriptions {
    /// As [`Select::new`]. The transaction must have the table's metadata lock.
    pub async fn select(
        &self,
        client: &mut Client,
        name: &TableName,
        filter: Option<&str>,
    ) -> QueryResult<Option<Select>> {
        let show = format!("SHOW CREATE TABLE {}", sql::table(name));
        let definition = match client.rows::<mysql_common::Row>(&show).await {
            Ok(mut rows) => rows.pop().and_then(|mut row| row.take_opt(1)?.ok()),
            // A grant on each column is not enough for it.
            Err(error) if error.answer().is_some() => None,
            Err(error) => return Err(error),
        };
        let Some(definition) = definition.map(without_counter) else {
            return Select::new(client, name, filter).await;
        };
        let is_same =
            |(then, select): &&(_, Select)| select.table().name == *name && *then == definition;
        if let Some((_, select)) = lock(&self.0).iter().find(is_same) {
            return Ok(Some(select.clone().filtered(filter)));
        }
        let Some(select) = Select::new(client, name, filter).await? else { return Ok(None) };
        let mut kept = lock(&self.0);
        kept.retain(|(_, earlier)| earlier.table().name != *name);
        if kept.len() == TABLES_MAX {
            kept.pop_front();
        }
        kept.push_back((definition, select.clone()));
        Ok(Some(select))
    }
}

/// Each insert may move the counter. A line break in a default or a comment is shown escaped.
fn without_counter(mut definition: Vec<u8>) -> Vec<u8> {
    const BEFORE: &[u8] = b"\n) ENGINE=InnoDB AUTO_INCREMENT=";
    if let Some(start) = memmem::rfind(&definition, BEFORE).map(|at| at + BEFORE.len()) {
        let digits = definition[start..].iter().take_while(|it| it.is_ascii_digit()).count();
        definition.drain(start..start + digits);
    }
    definition
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_counter_is_left_out_of_a_definition() {
        let shown = |default: u32, counter: u32| {
            let text = format!(
                "CREATE TABLE `t` (\n  `a` char(40) DEFAULT '\\n) ENGINE=InnoDB AUTO_INCREMENT={default}'\n\
                 ) ENGINE=InnoDB AUTO_INCREMENT={counter} DEFAULT CHARSET=latin1"
            );
            without_counter(text.into())
        };
        assert_eq!(shown(1, 9), shown(1, 1000));
        assert_ne!(shown(1, 9), shown(2, 9));
    }
}
