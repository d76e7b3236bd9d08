//! Which tables a start would capture, and whether it could read them.

use crate::config::ConnectorConfig;
use crate::model::{Finding, Subject};
use crate::source::StartPlan;
use crate::source::driver::selection;
use crate::source::mysql::backfill::filter;
use crate::source::mysql::catalog::{access, discovery};
use crate::source::mysql::conn::{
    Client, DEADLOCK, LOCK_WAIT_TIMEOUT, NO_DATABASE, NO_TABLE, QueryResult,
};
use crate::source::mysql::values;

/// The table is being altered, or has just been dropped. Its read will tell.
const LATER_CODES: &[u16] = &[LOCK_WAIT_TIMEOUT, DEADLOCK, NO_DATABASE, NO_TABLE];

pub(crate) async fn take(client: &mut Client, config: &ConnectorConfig) -> QueryResult<StartPlan> {
    let (mut tables, mut unreadable) = (Vec::new(), Vec::new());
    let mut names = discovery::visible(client).await?;
    config.tables.check_exclusions(&Vec::from_iter(&names))?;
    names.retain(|name| config.tables.matches(name));
    for name in &names {
        match access::touch(client, name).await {
            Err(error) if error.is(access::DENIED_CODES) => {
                unreadable.push(access::blocker(client, name))
            }
            Err(error) if !error.is(LATER_CODES) => return Err(error),
            _ => tables.extend(values::describe(client, name).await?.map(|found| found.table)),
        }
    }
    // One table that we may not read does not stop the others, but all of them do.
    if let Some(blocker) = unreadable.first().filter(|_| tables.is_empty()) {
        return Err(blocker.denial().into());
    }
    for (table, condition) in selection::conditions(config, &tables)? {
        match filter::objection(client, table, condition).await {
            Ok(Some(objection)) => {
                return Err(selection::unusable_condition(table, &objection).into());
            }
            Err(error) if !error.is(LATER_CODES) => return Err(error),
            _ => {}
        }
    }
    Ok(StartPlan {
        streamed: tables.iter().map(|table| table.name.clone()).collect(),
        listings: discovery::list(client, config, &names).await?,
        tables,
        unreadable,
        passed: vec![Finding::pass(Subject::Privileges, "the tables can be read")],
        first_step: "stream from the end of the binlog".to_owned(),
    })
}
