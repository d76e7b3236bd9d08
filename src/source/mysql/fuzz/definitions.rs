//! The fuzz target for the statements that define tables.
//!
//! The input is a byte for the server and its modes, and then statements for a history to follow.

use std::collections::BTreeSet;

use crate::model::fuzz::{Script, Target, words};
use crate::model::{Position, TableName};
use crate::source::mysql::ddl::definition::ColumnDefinition;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::ddl::text::StatementText;
use crate::source::mysql::ddl::{MARIADB, foreign_keys, unescape};
use crate::source::mysql::schema_history::{PageQueue, SchemaHistory, Surroundings};

const CREATE: &str = "CREATE TABLE t (id serial, a int(4) unsigned NOT NULL DEFAULT 1, b varchar(9) CHARSET latin1 UNIQUE KEY, \
    e enum('x''y', \"z\\n\") COLLATE utf8_bin, KEY k (b(3), (a + 1)), CONSTRAINT f FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE) CHARSET = utf8mb4";
const CHANGES: &[&str] = &[
    "ALTER TABLE t CHANGE a b decimal(5,2) FIRST, CHANGE b a national char varying(3) AFTER e, DROP KEY id",
    "ALTER TABLE t ADD COLUMN IF NOT EXISTS (c json, d long varbinary), DROP COLUMN IF EXISTS z, RENAME COLUMN e TO g",
    "ALTER TABLE t CONVERT TO CHARACTER SET binary, ADD PRIMARY KEY USING HASH (a), RENAME INDEX k TO l PARTITION BY KEY (a)",
    "CREATE OR REPLACE UNIQUE INDEX k ON t (a)",
    "CREATE TABLE IF NOT EXISTS u LIKE t",
    "ALTER DATABASE s CHARACTER SET latin1",
    "SET STATEMENT a = 1 FOR ALTER TABLE t /*M!100301 MODIFY a uuid */, ADD UNIQUE (a), RENAME s.t",
];

pub(crate) const TARGET: Target = Target {
    name: "definitions",
    run: |input| run(input).is_some(),
    seeds: || CHANGES.iter().map(|change| Script::write(&[1], &[CREATE, change])).collect(),
    words: || {
        words(
            "CREATE ALTER DROP RENAME TABLE DATABASE SEQUENCE INDEX COLUMN ADD MODIFY CHANGE AFTER FIRST TO IF NOT EXISTS \
             PRIMARY UNIQUE KEY CONSTRAINT DEFAULT NULL SYSTEM VERSIONING WITH float( bit( set( datetime( inet6 , ( ) ` '",
        )
    },
};

fn run(input: &[u8]) -> Option<()> {
    let mut script = Script(input);
    let sql_mode = *script.choose(&[0, MARIADB, 0x10_0005]);
    let (mut history, name) = (SchemaHistory::new(1), TableName::new("s", "t"));
    let around = Surroundings { is_wanted: &|_| true, server_charset: None };
    for text in script.parts().map(String::from_utf8_lossy) {
        let _ = (foreign_keys::rules(&text), unescape(&text, true));
        let statement = Statement::read(&text, "s", sql_mode)?;
        let written = StatementText::new(&text, sql_mode);
        let _ = (written.whole(), written.bare(), written.list());
        let read_as = |history: &SchemaHistory| {
            let plain = |it: &ColumnDefinition| ColumnDefinition { details: None, ..it.clone() };
            history.get(&name).map(|it| (Vec::from_iter(it.columns.iter().map(plain)), it.key()))
        };
        let before = read_as(&history);
        history.follow(&statement, &around);
        // Or the catalog would be taken for the time before it.
        let is_noted = statement
            .redefined()
            .iter()
            .any(|it| it.schema == "s" && matches!(&*it.table, "t" | ""));
        assert!(is_noted || before.is_none() || before == read_as(&history));
    }
    let (definition, queue) = (history.get(&name)?, PageQueue::default());
    let names = BTreeSet::from_iter(definition.columns.iter().map(|column| &column.name));
    assert!(
        definition.indexes.iter().flat_map(|index| &index.columns).all(|it| names.contains(it))
    );
    assert!(names.len() == definition.columns.len() && definition.agrees_with(&definition));
    history.publish(Position::default(), &queue);
    let recalled =
        SchemaHistory::recalled(1, &queue.take(Position::default()), Position::default());
    assert!(recalled.unwrap().get(&name) == Some(definition));
    Some(())
}
