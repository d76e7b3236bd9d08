//! Parses the binlog's events, except table maps and rows, which are in `values`.

use uuid::Uuid;

use crate::source::mysql::conn::Input;
use crate::source::mysql::gtid::{DomainGtid, Gtid, GtidSource};
use crate::source::mysql::position::{Coordinates, GlobalId, Start};
use crate::source::mysql::values::{self, RowsKind};

pub(crate) mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const COMMIT: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const ROWS_QUERY: u8 = 29;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const COMPRESSED: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
    pub const ANNOTATE_ROWS: u8 = 160;
    pub const MARIADB_GTID: u8 = 162;
    pub const COMPRESSED_QUERY: u8 = 165;

    pub const STARTS: &[u8] = &[GTID, ANONYMOUS, TAGGED_GTID, MARIADB_GTID];

    /// Stop; a statement's variables (5, 13, 14) and file (9, 11, 17), which the statement itself
    /// follows; ignorable; a row event's SQL; a file's earlier GTIDs; group replication's two; the
    /// newer heartbeat; and MariaDB's SQL of rows, checkpoint, earlier GTIDs and start of encryption.
    pub const WITHOUT_ROWS: &[u8] =
        &[3, 5, 13, 14, 9, 11, 17, 28, 29, 35, 36, 37, 41, 160, 161, 163, 164];
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Event<'a> {
    pub kind: u8,
    pub server_id: u32,
    pub flags: u16,
    pub seconds: u32,
    /// Where it starts and ends in its file, or the compressed event that holds it. Both are zero
    /// if the server has not said.
    pub offset: u32,
    pub end: u32,
    /// Without header and checksum.
    pub body: &'a [u8],
}

/// It has no `Debug`: the text can hold values and passwords.
pub(crate) struct Query<'a> {
    pub thread: u32,
    /// The session's default database.
    pub database: &'a [u8],
    pub sql_mode: u64,
    /// Of the client's character set, which the text is in.
    pub collation: Option<u16>,
    /// The default of a new database.
    pub server_collation: Option<u16>,
    /// Those with a table that it used, through triggers and views too. `None` if there are many.
    pub databases_used: Option<Vec<&'a [u8]>>,
    pub text: &'a [u8],
}

impl<'a> Event<'a> {
    /// Whether it can be passed over. The server marks the new kinds that an old reader may skip.
    pub fn is_without_rows(&self) -> bool {
        const IGNORABLE: u16 = 0x80;
        kind::WITHOUT_ROWS.contains(&self.kind) || self.flags & IGNORABLE != 0
    }

    /// For a rotation, where the stream goes on.
    pub fn next_place(&self) -> Option<Coordinates> {
        let mut fields = Input(self.body);
        let offset = fields.little_endian(8)?;
        Some(Coordinates::new(str::from_utf8(fields.0).ok()?, offset)).filter(Coordinates::is_valid)
    }

    /// The kind of which it is MariaDB's compressed form, if it is.
    pub fn plain_kind(&self) -> Option<u8> {
        match self.kind {
            kind::COMPRESSED_QUERY => Some(kind::QUERY),
            rows @ 166..=168 => Some(rows - 166 + 23),
            _ => None,
        }
    }

    /// Its body, with the statement or the rows that end it inflated.
    pub fn inflated(&self, plain_kind: u8) -> Option<Vec<u8>> {
        let rest = match RowsKind::of(plain_kind) {
            None => self.query()?.text,
            Some(rows) => {
                let mut fields = Input(self.body);
                let columns = fields.take(8).and_then(|_| fields.packed())?;
                (0..=u8::from(rows.has_two_images()))
                    .try_for_each(|_| fields.bitmap(columns).map(drop))?;
                fields.0
            }
        };
        let mut body = self.body[..self.body.len() - rest.len()].to_vec();
        values::inflate(&mut body, Input(rest)).map(|()| body)
    }

    /// For a rows event, whether its session had `foreign_key_checks` on.
    pub fn checks_foreign_keys(&self) -> bool {
        self.body.get(6).is_none_or(|flags| flags & 0x02 == 0)
    }

    /// For a rows event, whether it is its statement's last.
    pub fn ends_statement(&self) -> bool {
        self.body.get(6).is_some_and(|flags| flags & 0x01 != 0)
    }

    /// The SQL of the rows that follow. MySQL has a byte of length before it, which may overflow.
    pub fn rows_query(&self) -> &'a [u8] {
        self.body.get(usize::from(self.kind == kind::ROWS_QUERY)..).unwrap_or_default()
    }

    /// For one of [`kind::STARTS`]. The caller knows where it is.
    pub fn start(&self) -> Option<Start> {
        match self.kind {
            kind::TAGGED_GTID => tagged_start(Input(self.body)),
            kind::MARIADB_GTID => self.mariadb_start(),
            _ => plain_start(Input(self.body), self.kind != kind::ANONYMOUS),
        }
    }

    fn mariadb_start(&self) -> Option<Start> {
        const STANDALONE: u8 = 1;
        const GROUP_COMMIT: u8 = 2;
        const XA: u8 = 64 | 128;
        const START_OR_ROLLBACK_ALTER: u8 = 2 | 8;
        let mut fields = Input(self.body);
        let (number, domain, flags) = (fields.little_endian(8)?, fields.u32()?, fields.byte()?);
        if flags & GROUP_COMMIT != 0 {
            fields.take(8)?;
        }
        let id = GlobalId::Mariadb(DomainGtid { domain, server: self.server_id, number });
        Some(Start {
            has_begun: flags & STANDALONE == 0,
            is_without_effect: flags & XA == 0
                && fields.byte().is_some_and(|more| more & START_OR_ROLLBACK_ALTER != 0),
            ..started(Some(id), u64::from(self.seconds) * 1_000_000, None)?
        })
    }

    pub fn query(&self) -> Option<Query<'a>> {
        let mut fields = Input(self.body);
        let (thread, _seconds, database_bytes) = (fields.u32()?, fields.u32()?, fields.byte()?);
        let (_error, variables_bytes) = (fields.u16()?, fields.u16()?);
        if self.kind == kind::LOAD_QUERY {
            // The file's id, the place of its name in the text, and what duplicates lead to.
            fields.take(13)?;
        }
        let variables = Input(fields.take(variables_bytes.into())?);
        let (database, _zero) = (fields.take(database_bytes.into())?, fields.byte()?);
        let text = fields.0;
        let mut query = Query {
            thread,
            database,
            sql_mode: 0,
            collation: None,
            server_collation: None,
            databases_used: None,
            text,
        };
        query.read_variables(variables)?;
        Some(query)
    }
}

impl<'a> Query<'a> {
    /// They have no lengths, and those that matter here come before any that we do not know.
    fn read_variables(&mut self, mut fields: Input<'a>) -> Option<()> {
        const TOO_MANY_DATABASES: u8 = 254;
        while let Some(variable) = fields.byte() {
            match variable {
                1 => self.sql_mode = fields.little_endian(8)?,
                4 => {
                    (self.collation, _, self.server_collation) =
                        (fields.u16(), fields.u16(), fields.u16())
                }
                12 => {
                    let count = fields.byte().filter(|&count| count != TOO_MANY_DATABASES);
                    self.databases_used =
                        count.and_then(|count| (0..count).map(|_| fields.terminated()).collect());
                }
                7 | 8 => _ = fields.take(2)?,
                0 | 3 | 10 => _ = fields.take(4)?,
                9 => _ = fields.take(8)?,
                5 | 6 => _ = fields.prefixed(1)?,
                11 => _ = (fields.prefixed(1)?, fields.prefixed(1)?),
                _ => break,
            }
        }
        Some(())
    }
}

fn started(id: Option<GlobalId>, here_micros: u64, original_micros: Option<u64>) -> Option<Start> {
    let original = i64::try_from(original_micros.unwrap_or(here_micros)).ok()?;
    let original_micros = Some(original).filter(|&micros| micros != 0);
    let committed_at_micros = original_micros.or(here_micros.try_into().ok())?;
    Some(Start { id, original_micros, committed_at_micros, ..Start::default() })
}

fn plain_start(mut fields: Input<'_>, has_gtid: bool) -> Option<Start> {
    const HAS_ORIGINAL_TIME: u64 = 1 << 55;
    let (_flags, uuid, number) = (fields.byte()?, fields.array()?, fields.little_endian(8)?);
    let _logical_clock = fields.take(17)?;
    let micros = fields.little_endian(7)?;
    let original =
        if micros & HAS_ORIGINAL_TIME != 0 { Some(fields.little_endian(7)?) } else { None };
    let gtid = Gtid::new(GtidSource::new(Uuid::from_bytes(uuid), b"")?, number);
    started(
        if has_gtid { Some(GlobalId::Mysql(gtid?)) } else { None },
        micros & !HAS_ORIGINAL_TIME,
        original,
    )
}

/// Numbered fields in rising order, of which the optional ones may be absent.
fn tagged_start(mut fields: Input<'_>) -> Option<Start> {
    let (_version, _size, _last_required) = (fields.byte()?, fields.varying()?, fields.varying()?);
    let (mut uuid, mut number, mut tag) = ([0; 16], 0, &[][..]);
    let (mut micros, mut original) = (0, None);
    while let Some(field @ ..=7) = fields.varying() {
        match field {
            1 => {
                for byte in &mut uuid {
                    *byte = fields.varying()?.try_into().ok()?;
                }
            }
            // Its lowest bit is the sign.
            2 => number = fields.varying().filter(|signed| signed & 1 == 0)? >> 1,
            3 => tag = fields.varying().and_then(|count| fields.take(count.try_into().ok()?))?,
            6 => micros = fields.varying()?,
            7 => original = Some(fields.varying()?),
            _ => _ = fields.varying()?,
        }
    }
    let gtid = Gtid::new(GtidSource::new(Uuid::from_bytes(uuid), tag)?, number)?;
    started(Some(GlobalId::Mysql(gtid)), micros, original)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_bytes_make_a_parser_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let byte =
                |random: &mut fastrand::Rng| random.u8(..) >> random.u8(..8) >> random.u8(..4);
            let body: Vec<u8> = (0..random.usize(..120)).map(|_| byte(&mut random)).collect();
            for kind in
                [kind::GTID, kind::TAGGED_GTID, kind::MARIADB_GTID, kind::QUERY, kind::LOAD_QUERY]
            {
                let event = Event { kind, body: &body, ..Event::default() };
                parsed += usize::from(event.start().is_some() | event.query().is_some());
            }
        }
        assert!(parsed > 100);
    }
}
