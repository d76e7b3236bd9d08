//! Debezium's offset, which has GTIDs, a file and an offset in that, or both.

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::Mysql;
use super::binlog::events::kind;
use super::binlog::scan::scan;
use super::catalog::files;
use super::gtid::{BinlogPosition, GtidSet};
use super::position::{Coordinates, FilePosition, Origin, Place};
use crate::model::{Fault, Halt};

pub(super) fn write(place: &Place) -> Value {
    match place {
        Place::Gtids(place) => json!({"gtids": place.gtids}),
        Place::File(FilePosition { at, domains: None, .. }) => {
            json!({"file": at.file, "pos": at.offset})
        }
        Place::File(FilePosition { at, domains, .. }) => {
            json!({"file": at.file, "pos": at.offset, "gtids": domains})
        }
    }
}

pub(super) fn gtids(offset: &Value) -> Option<GtidSet> {
    offset["gtids"].as_str()?.parse().ok()
}

/// A record's `source` block has the same two fields.
pub(super) fn coordinates(offset: &Value) -> Option<Coordinates> {
    Some(Coordinates::new(offset["file"].as_str()?, offset["pos"].as_u64()?))
        .filter(Coordinates::is_valid)
}

/// As far as it can be told without the server.
pub(super) fn read(offset: &Value) -> Result<Place, Halt> {
    let by_file = || coordinates(offset).map(|at| Place::File(FilePosition::new(at, None)));
    let place = gtids(offset)
        .filter(|it| !it.is_empty())
        .map(|it| Place::Gtids(BinlogPosition::new(it)))
        .or_else(by_file);
    place.ok_or_else(|| {
        Halt::bad_config(
            "the offset has no place in the binlog",
            "give MySQL's gtids, or a file and pos",
        )
    })
}

impl Mysql {
    /// The place between two transactions that an offset in this server's log stands for. Debezium's
    /// can be that of a `BEGIN`, which comes second in its transaction. `None` if no event is there.
    pub(super) fn boundary_at(&self, at: &Coordinates) -> Result<Option<FilePosition>, Fault> {
        if self.is_mariadb {
            let domains = self.ask(async |client| Ok(files::domains_at(client, at).await?))?;
            return Ok(domains.map(|domains| FilePosition::new(at.clone(), Some(domains))));
        }
        let first = Coordinates::start_of(at.file.clone());
        let mut boundary = (*at == first).then(|| at.clone());
        scan(
            (&self.queries.pool.target, &self.waiter),
            &Origin::At(first),
            |event, start, end| {
                if end == at {
                    boundary = Some(
                        if kind::STARTS.contains(&event.kind) { &start.at } else { at }.clone(),
                    );
                }
                Ok(if end.packed() < at.packed() {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            },
        )?;
        Ok(boundary.map(|at| FilePosition::new(at, None)))
    }
}
