//! Parses the binlog's events, except table maps and rows, which are in `values`.

use uuid::Uuid;

use crate::source::mysql::conn::Input;
use crate::source::mysql::gtid::{Gtid, GtidSource};

pub(crate) mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const COMMIT: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const COMPRESSED: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;

    /// Stop; a statement's variables (5, 13, 14) and file (9, 11, 17), which the statement itself
    /// follows; ignorable; a row event's SQL; a file's earlier GTIDs; group replication's two; and
    /// the newer heartbeat.
    pub const WITHOUT_ROWS: &[u8] = &[3, 5, 13, 14, 9, 11, 17, 28, 29, 35, 36, 37, 41];
}

pub(crate) struct Event<'a> {
    pub kind: u8,
    pub server_id: u32,
    pub flags: u16,
    /// Where it starts in its file, or where the compressed event that holds it does.
    pub offset: u32,
    /// Without header and checksum.
    pub body: &'a [u8],
}

pub(crate) struct Start {
    pub gtid: Gtid,
    /// When it committed on the server that first ran it. One before 8.0 tells no replica.
    pub original_micros: Option<i64>,
    /// That time, or else this server's.
    pub committed_at_micros: i64,
}

impl Start {
    fn new(gtid: Gtid, here_micros: u64, original_micros: Option<u64>) -> Option<Self> {
        let original = i64::try_from(original_micros.unwrap_or(here_micros)).ok()?;
        let original_micros = Some(original).filter(|&micros| micros != 0);
        let committed_at_micros = original_micros.or(here_micros.try_into().ok())?;
        Some(Self { gtid, original_micros, committed_at_micros })
    }
}

/// It has no `Debug`: the text can hold values and passwords.
pub(crate) struct Query<'a> {
    pub thread: u32,
    /// The session's default database.
    pub database: &'a [u8],
    pub sql_mode: u64,
    /// Of the client's character set, which the text is in.
    pub collation: Option<u16>,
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

    /// For a rotation, the file that comes next.
    pub fn next_file(&self) -> Option<&'a str> {
        str::from_utf8(self.body.get(size_of::<u64>()..)?).ok()
    }

    /// For a rows event, whether its session had `foreign_key_checks` on.
    pub fn checks_foreign_keys(&self) -> bool {
        self.body.get(6).is_none_or(|flags| flags & 0x02 == 0)
    }

    pub fn start(&self) -> Option<Start> {
        match self.kind {
            kind::TAGGED_GTID => tagged_start(Input(self.body)),
            _ => plain_start(Input(self.body)),
        }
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
        let mut query =
            Query { thread, database, sql_mode: 0, collation: None, databases_used: None, text };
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
                4 => self.collation = Input(fields.take(6)?).u16(),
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

fn plain_start(mut fields: Input<'_>) -> Option<Start> {
    const HAS_ORIGINAL_TIME: u64 = 1 << 55;
    let (_flags, uuid, number) = (fields.byte()?, fields.array()?, fields.little_endian(8)?);
    let _logical_clock = fields.take(17)?;
    let micros = fields.little_endian(7)?;
    let original =
        if micros & HAS_ORIGINAL_TIME != 0 { Some(fields.little_endian(7)?) } else { None };
    let gtid = Gtid::new(GtidSource::new(Uuid::from_bytes(uuid), b"")?, number)?;
    Start::new(gtid, micros & !HAS_ORIGINAL_TIME, original)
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
    Start::new(gtid, micros, original)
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
            for kind in [kind::GTID, kind::TAGGED_GTID, kind::QUERY, kind::LOAD_QUERY] {
                let event = Event { kind, server_id: 1, flags: 0, offset: 4, body: &body };
                parsed += usize::from(event.start().is_some() | event.query().is_some());
            }
        }
        assert!(parsed > 100);
    }
}
