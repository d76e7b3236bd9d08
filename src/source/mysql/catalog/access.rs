//! Checks that the user may read a table. The binlog has every table's rows, whatever its privileges.

use crate::model::{Blocker, Fault, TableName};
use crate::source::mysql::conn::{
    Client, DEADLOCK, LOCK_WAIT_TIMEOUT, NO_DATABASE, NO_TABLE, QueryError, sql,
};

/// For the database, the table, or a column.
pub(crate) const DENIED_CODES: &[u16] = &[1044, 1142, 1143];
/// For a statement that needs a global privilege.
pub(crate) const PRIVILEGE_DENIED: u16 = 1227;
/// The server says that a table is gone only to a user who could have read it.
const GONE_CODES: &[u16] = &[NO_DATABASE, NO_TABLE];

/// The catalog hides the columns on which the user has no privilege, so only a count that is known
/// from elsewhere shows that none is hidden. That spares the table's lock, which may be taken.
pub(crate) async fn may_read(
    client: &mut Client,
    name: &TableName,
    columns: usize,
) -> Result<bool, Fault> {
    let count = format!(
        "SELECT count(*) FROM information_schema.COLUMNS WHERE {} AND FIND_IN_SET('select', PRIVILEGES)",
        sql::is_table(name)
    );
    if client.row::<usize>(&count).await? >= columns {
        return Ok(true);
    }
    loop {
        match touch(client, name).await {
            Ok(()) => return Ok(true),
            Err(error) if error.is(GONE_CODES) => return Ok(true),
            Err(error) if error.is(DENIED_CODES) => return Ok(false),
            Err(error) if error.is(&[LOCK_WAIT_TIMEOUT, DEADLOCK]) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Takes the table's metadata lock. The star needs the right to every column, so none can be hidden
/// from the catalog.
pub(crate) async fn touch(client: &mut Client, name: &TableName) -> Result<(), QueryError> {
    client.execute(&format!("SELECT * FROM {} LIMIT 0", sql::table(name))).await
}

pub(crate) fn blocker(client: &Client, name: &TableName) -> Blocker {
    let user = &client.target.config.user;
    Blocker::new(
        format!("user {user} may not read {name}"),
        format!(
            "run: GRANT SELECT ON {} TO {}; or leave it out with table.exclude.list or database.include.list",
            sql::table(name),
            client.account
        ),
    )
}
