//! Checks that the user may read the rows and columns that a table's records need.

use crate::config::ColumnRules;
use crate::model::{Blocker, Column, Table, TableName};
use crate::source::postgres::conn::{Client, QueryResult, sql};

/// Permissive policies are joined by OR, and restrictive ones by AND.
const ACCESS: &str = "
    SELECT has_schema_privilege(n.oid, 'USAGE'), has_table_privilege(c.oid, 'SELECT'),
           has_any_column_privilege(c.oid, 'SELECT'),
           CASE WHEN has_table_privilege(c.oid, 'SELECT') THEN '{}' ELSE array(
               SELECT attname::text FROM pg_catalog.pg_attribute
               WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                 AND NOT has_column_privilege(c.oid, attnum, 'SELECT')) END,
           row_security_active(c.oid),
           (SELECT coalesce(bool_or(polpermissive AND shows_all) AND bool_and(polpermissive OR shows_all), false)
            FROM pg_catalog.pg_policy,
                 coalesce(pg_catalog.pg_get_expr(polqual, polrelid) = 'true', false) shows_all
            WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND EXISTS (
                SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END))
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1::text::name AND c.relname = $2::text::name";

pub(crate) struct Access {
    name: TableName,
    role: String,
    administrator: &'static str,
    may_use_schema: bool,
    /// Whether it has `SELECT` on the table, and not only on columns. `LOCK TABLE` needs that.
    may_lock: bool,
    may_read_any: bool,
    /// The columns that it may not read.
    pub unreadable: Vec<String>,
    has_row_security: bool,
    policies_show_all: bool,
}

impl Access {
    /// `None` if there is no such table.
    pub async fn of(client: &mut Client, name: &TableName) -> QueryResult<Option<Self>> {
        let row = client.rows(ACCESS, &[&name.schema, &name.table]).await?.pop();
        Ok(row.map(|row| Self {
            name: name.clone(),
            role: sql::identifier(&client.target.config.user),
            administrator: client.target.service().administrator(),
            may_use_schema: row.get(0),
            may_lock: row.get(1),
            may_read_any: row.get(2),
            unreadable: row.get(3),
            has_row_security: row.get(4),
            policies_show_all: row.get(5),
        }))
    }

    /// The statement that keeps the table from schema changes until its transaction ends.
    pub fn lock_statement(&self) -> String {
        let table = sql::table(&self.name);
        match self.may_lock {
            // With its partitions, each would take a place in the server's lock table.
            true => format!("LOCK TABLE ONLY {table} IN ACCESS SHARE MODE NOWAIT"),
            false => format!("SELECT FROM ONLY {table} LIMIT 0"),
        }
    }

    /// Readies a transaction that has run the lock statement for reading the table. `None` if the
    /// table changed before the lock was taken.
    pub async fn under_lock(self, client: &mut Client, table: u32) -> QueryResult<Option<Self>> {
        if !self.may_lock && !is_as_in_snapshot(client, table).await? {
            return Ok(None);
        } else if !self.has_row_security {
            return Ok(Some(self));
        }
        client.execute("SET LOCAL row_security = on").await?;
        // Under the lock, no policy can change any more.
        Self::of(client, &self.name).await
    }

    /// What keeps every column, or some rows, from being read.
    pub fn blocker(&self) -> Option<Blocker> {
        let Self { name, role, administrator, .. } = self;
        if !self.may_use_schema {
            let schema = sql::identifier(&name.schema);
            let cause = format!("user {role} may not use the schema of {name}");
            Some(Blocker::new(cause, format!("run: GRANT USAGE ON SCHEMA {schema} TO {role}")))
        } else if !self.may_read_any {
            Some(self.lacks_select(&name.to_string()))
        } else if self.has_row_security && !(self.policies_show_all && self.may_lock) {
            let table = sql::table(name);
            Some(Blocker::new(
                format!("user {role} sees only the rows of {name} that row security allows"),
                format!(
                    "have {administrator} run: ALTER ROLE {role} BYPASSRLS; or, unless a restrictive policy applies to it: \
                     GRANT SELECT ON {table} TO {role}; CREATE POLICY rowferry ON {table} FOR SELECT TO {role} USING (true)"
                ),
            ))
        } else {
            None
        }
    }

    /// The same, or what keeps a column from being read that the table's records need.
    pub fn blocker_for(&self, table: &Table, rules: &ColumnRules) -> Option<Blocker> {
        self.blocker().or_else(|| {
            let key = [table.key.clone(), rules.key(table)].concat();
            let is_needed =
                |index, column| key.contains(&index) || rules.includes(&table.name, column);
            let (_, Column { name: column, .. }) = (0..)
                .zip(&table.columns)
                .find(|&(index, it)| self.unreadable.contains(&it.name) && is_needed(index, it))?;
            Some(self.lacks_select(&format!("column {column} of {}", self.name)))
        })
    }

    fn lacks_select(&self, what: &str) -> Blocker {
        let (role, table) = (&self.role, sql::table(&self.name));
        let cause = format!("user {role} may not read {what}");
        Blocker::new(cause, format!("run: GRANT SELECT ON {table} TO {role}"))
    }
}

/// For a table that was locked after the snapshot was taken: whether it is still as that shows it.
/// One that has been rewritten since would look empty.
pub(crate) async fn is_as_in_snapshot(client: &mut Client, table: u32) -> QueryResult<bool> {
    let is_same = "
        SELECT coalesce(pg_catalog.pg_relation_filenode(c.oid), 0) = c.relfilenode AND NOT EXISTS (
            SELECT FROM pg_catalog.pg_attribute a,
                 pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, c.oid, a.attnum) now
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
              AND now.object_names[2:] IS DISTINCT FROM ARRAY[c.relname::text, a.attname::text])
        FROM pg_catalog.pg_class c WHERE c.oid = $1";
    client.value(is_same, &[&table]).await
}
