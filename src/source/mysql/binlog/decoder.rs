//! Gathers events into transactions.
//!
//! A transaction starts with its GTID, or an anonymous stand-in for that. It is one statement alone,
//! or it runs to a commit, a rollback or a prepare.

use std::rc::Rc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::cursor::Cursor;
use super::ddl_effects::DdlEffects;
use super::definitions::Resolved;
use super::events::{Event, kind};
use super::tables::{Mapped, Tables};
use super::transaction_buffer::{Origin, TransactionBuffer};
use crate::model::{Effect, Fault, Halt, HaltCode, Reach, Unlogged};
use crate::source::SpillArea;
use crate::source::mysql::catalog::discovery::versioning_blocker;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::position::{Replay, SharedTrail, Sight};
use crate::source::mysql::values::{self, RowsKind};

const UNDECODABLE: &str = "the binlog has rows of it that do not describe their columns, and its definition at that time is not known";

pub(crate) struct Decoder {
    pub tables: Tables,
    pub cursor: Cursor,
    replay: Replay,
    trail: SharedTrail,
    area: SpillArea,
    open: Option<Open>,
    /// The open transaction's tables, by id.
    mapped: HashMap<u64, Rc<Mapped>>,
    ended: Option<Ended>,
}

struct Open {
    buffer: TransactionBuffer,
    sight: Sight,
    has_begun: bool,
    xa_name: Option<String>,
}

pub(crate) struct Ended {
    pub buffer: TransactionBuffer,
    pub sight: Sight,
    pub ending: Ending,
}

/// XA transactions go by a hash of their name, which is the application's data.
pub(crate) enum Ending {
    Commit,
    Rollback,
    Prepare(String),
    CommitPrepared(String),
    RollbackPrepared(String),
}

impl Decoder {
    pub fn new(tables: Tables, replay: Replay, trail: SharedTrail, area: SpillArea) -> Self {
        let (cursor, mapped) = Default::default();
        Self { tables, cursor, replay, trail, area, open: None, mapped, ended: None }
    }

    pub fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    pub fn take_ended(&mut self) -> Option<Ended> {
        self.ended.take()
    }

    pub fn accept(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        let accepted = match (self.cursor.advance(event), event.plain_kind()) {
            (None, _) => Err(malformed().into()),
            (_, None) => self.dispatch(event),
            (_, Some(kind)) => match event.inflated(kind) {
                Some(body) => self.dispatch(&Event { kind, body: &body, ..*event }),
                None => Err(malformed().into()),
            },
        };
        accepted.map_err(|fault| match &self.open {
            Some(open) => fault.at(format_args!("in transaction {}", open.buffer.start)),
            None => fault.at(format_args!("at {}:{}", self.cursor.0.file, event.offset)),
        })
    }

    fn dispatch(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        let ending = match (event.kind, RowsKind::of(event.kind)) {
            (_, Some(rows)) => return self.rows(rows, event),
            (kind::TABLE_MAP, _) => {
                self.mapped.insert(values::table_id(event.body)?, self.tables.mapped(event.body)?);
                None
            }
            (start, _) if kind::STARTS.contains(&start) => return Ok(self.begin(event)?),
            (kind::QUERY | kind::LOAD_QUERY, _) => self.query(event)?,
            (kind::ROWS_QUERY | kind::ANNOTATE_ROWS, _) => {
                if let Some(open) = &mut self.open
                    && self.tables.config.database.has_queries()
                {
                    open.buffer.set_query(event.rows_query());
                }
                None
            }
            (kind::COMMIT, _) => Some(Ending::Commit),
            (kind::XA_PREPARE, _) => {
                let name = self.open.as_mut().and_then(|open| open.xa_name.take());
                match (event.body.first(), name) {
                    (Some(0), Some(name)) => Some(Ending::Prepare(name)),
                    // It was committed in one phase.
                    (Some(1), _) => Some(Ending::Commit),
                    _ => {
                        return Err(
                            broken("an XA transaction was prepared that never began").into()
                        );
                    }
                }
            }
            (kind::ROTATE | kind::FORMAT | kind::HEARTBEAT, _) => None,
            (kind::INCIDENT, _) => return Err(incident().into()),
            _ if event.is_without_rows() => None,
            (unknown, _) => {
                return Err(not_understood(&format!("an event of type {unknown}")).into());
            }
        };
        if let Some(ending) = ending {
            let Open { buffer, sight, .. } = self.open.take().ok_or_else(outside)?;
            self.ended = Some(Ended { buffer, sight, ending });
        }
        Ok(())
    }

    fn begin(&mut self, event: &Event<'_>) -> Result<(), Halt> {
        if self.open.is_some() || self.ended.is_some() {
            return Err(broken("a transaction began inside another"));
        }
        let start = self.cursor.start(event).ok_or_else(malformed)?;
        let (sight, has_begun) = (self.replay.sight(&start)?, start.has_begun);
        let origin = Origin { thread: None, server_id: event.server_id, offset: event.offset };
        let buffer = TransactionBuffer::new(start, origin, &self.area);
        self.open = Some(Open { buffer, sight, has_begun, xa_name: None });
        self.mapped.clear();
        Ok(())
    }

    fn rows(&mut self, kind: RowsKind, event: &Event<'_>) -> Result<(), Fault> {
        let Open { buffer, sight: Sight::New | Sight::Prepared, .. } =
            self.open.as_mut().ok_or_else(outside)?
        else {
            return Ok(());
        };
        let mapped = self.mapped.get(&values::table_id(event.body)?);
        let mapped =
            mapped.ok_or_else(|| broken("rows came for a table that was never announced"))?;
        if event.checks_foreign_keys() {
            let children = self.tables.cascades_of_rows(mapped, (kind, event), &buffer.start.at)?;
            buffer.note_cascades(mapped.name(), children, kind != RowsKind::Delete);
        }
        if mapped.is_captured
            && let Some(blocker) = self.tables.blocker(mapped, &self.trail)?
        {
            buffer.denied.entry(mapped.name().clone()).or_insert(blocker);
        } else if mapped.is_captured || mapped.is_signal_table {
            let name = mapped.name();
            match self.tables.resolve(mapped, event, &buffer.start.at)? {
                Resolved::Rows(decoder) => buffer.add_rows(mapped, &decoder, event)?,
                Resolved::Sequence => {}
                _ if !mapped.is_captured => {
                    tracing::warn!("a signal in {name} is lost, as {UNDECODABLE}")
                }
                Resolved::SystemVersioned => {
                    drop(buffer.denied.insert(name.clone(), versioning_blocker(name)))
                }
                Resolved::Unknown => buffer.note(Unlogged {
                    reach: Reach::Table(name.clone()),
                    effect: Effect::Undecodable,
                    cause: UNDECODABLE.to_owned(),
                }),
            }
        }
        if event.ends_statement() {
            buffer.set_query(b"");
        }
        Ok(())
    }

    fn query(&mut self, event: &Event<'_>) -> Result<Option<Ending>, Fault> {
        let query = event.query().ok_or_else(malformed)?;
        let statement =
            self.tables.catalog.statement(&query)?.ok_or_else(|| not_understood("a statement"))?;
        let open = self.open.as_mut().ok_or_else(outside)?;
        if !open.has_begun {
            let (server_id, offset) = (event.server_id, event.offset);
            open.buffer.origin = Origin { thread: Some(query.thread), server_id, offset };
        }
        match statement {
            Statement::Begin => open.has_begun = true,
            Statement::XaStart(name) => (open.has_begun, open.xa_name) = (true, Some(hash(&name))),
            Statement::XaEnd(name) => _ = open.xa_name.get_or_insert_with(|| hash(&name)),
            Statement::Commit => return Ok(Some(Ending::Commit)),
            Statement::Rollback => return Ok(Some(Ending::Rollback)),
            Statement::XaCommit(name) => return Ok(Some(Ending::CommitPrepared(hash(&name)))),
            Statement::XaRollback(name) => return Ok(Some(Ending::RollbackPrepared(hash(&name)))),
            Statement::Savepoint(name) => open.buffer.set_savepoint(&name)?,
            Statement::RollbackTo(name) => {
                if !open.buffer.roll_back_to(&name)? {
                    return Err(not_understood("a rollback to an unknown savepoint").into());
                }
            }
            _ if open.sight == Sight::Passed || open.buffer.start.is_without_effect => {}
            Statement::Other if open.has_begun => {
                return Err(not_understood("a statement inside a transaction").into());
            }
            mut other => {
                // MariaDB spells out a copy of a temporary table, and leaves out its character set.
                if let Statement::Create { body, .. } = &mut other
                    && self.tables.catalog.is_mariadb()
                    && !open.has_begun
                    && memchr::memmem::find(query.text, b"` (\n  `").is_some()
                {
                    body.take_if(|body| body.lacks_charset());
                }
                if open.sight == Sight::New {
                    let changes = self.tables.follow(&mut other, &query)?;
                    open.buffer.schema_changes.extend(changes);
                }
                let text = |name| String::from_utf8_lossy(name).into_owned();
                let used = query.databases_used.map(|used| used.into_iter().map(text).collect());
                DdlEffects { tables: &mut self.tables, buffer: &mut open.buffer }
                    .of(other, used)?;
            }
        }
        Ok((!open.has_begun).then_some(Ending::Commit))
    }
}

fn hash(xa_name: &str) -> String {
    Sha256::digest(xa_name).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

fn not_understood(what: &str) -> Halt {
    Halt::new(
        HaltCode::UnknownEvent,
        format!("the binlog has {what} that could change rows, and that this release cannot read"),
        "use a release of rowferry that knows this server, or start afresh with `rowferry reset FILE`",
    )
}

fn incident() -> Halt {
    Halt::new(
        HaltCode::BinlogDamaged,
        "the server has marked its binlog as lacking changes that it made",
        "see the server's log for the cause, then start afresh with `rowferry reset FILE`",
    )
}

fn broken(what: &str) -> Halt {
    let remedy = "connect to the database directly rather than through a proxy, then start again";
    Halt::new(HaltCode::Protocol, what, remedy)
}

fn malformed() -> Halt {
    broken("an event is malformed")
}

fn outside() -> Halt {
    broken("part of a transaction came with no start before it")
}
