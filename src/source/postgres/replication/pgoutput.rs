//! The messages of a logical replication stream: pgoutput, protocol versions 1 and 2.

use bytes::Bytes;

use crate::model::{ChangedRows, LogMessage, OldRow, Position, Row, TableName};
use crate::source::postgres::conn::{Cursor, Malformed};

pub(crate) enum Frame {
    Data { position: Position, sent_at_micros: i64, message: Message },
    Keepalive { position: Position, wants_reply: bool },
}

pub(crate) enum Message {
    Begin {
        commit: Position,
        committed_at_micros: i64,
        xid: u32,
    },
    Commit {
        end: Position,
    },
    Relation(Relation),
    /// The name of a type that is not built in, for when the catalog no longer has it.
    Type {
        id: u32,
        schema: String,
        name: String,
    },
    Change {
        relation: u32,
        columns: usize,
        rows: ChangedRows,
    },
    Truncate {
        relations: Vec<u32>,
    },
    /// From `pg_logical_emit_message`.
    Logged(LogMessage),
    Streaming(Streaming),
    /// A message that carries no rows.
    Other,
}

/// What is said, between blocks, of a transaction that is sent in blocks before it ends.
#[derive(Clone, Copy)]
pub(crate) enum Streaming {
    Start {
        xid: u32,
        is_first: bool,
    },
    Commit(StreamCommit),
    /// Of the whole transaction, if the two are equal.
    Abort {
        xid: u32,
        subtransaction: u32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct StreamCommit {
    pub xid: u32,
    pub commit: Position,
    pub end: Position,
    pub committed_at_micros: i64,
}

/// A frame between the start of a block and its stop.
pub(crate) enum InBlock {
    /// Outside a block, this message would be `tag` and then `rest`.
    Part {
        position: Position,
        xid: u32,
        tag: u8,
        rest: Bytes,
    },
    Logged(LogMessage),
    Origin,
    Stop,
    /// As inside any transaction, its position is no progress.
    Keepalive {
        wants_reply: bool,
    },
}

/// A table as it was when the changes that follow were made.
#[derive(Clone)]
pub(crate) struct Relation {
    pub id: u32,
    pub name: TableName,
    /// `pg_class.relreplident`.
    pub identity: u8,
    pub columns: Vec<RelationColumn>,
    /// Orders the announcements of one connection, as a streamed one is applied late.
    pub arrival: u64,
}

#[derive(Clone)]
pub(crate) struct RelationColumn {
    pub name: String,
    pub in_identity: bool,
    pub type_id: u32,
    pub modifier: i32,
}

pub(crate) fn parse(body: Bytes) -> Result<Frame, Malformed> {
    let mut body = Cursor(body);
    let (kind, position) = (body.u8()?, Position::new(body.u64()?));
    match kind {
        b'w' => {
            body.u64()?;
            let sent_at_micros = body.time_micros()?;
            Ok(Frame::Data { position, sent_at_micros, message: message(body)? })
        }
        b'k' => {
            body.time_micros()?;
            Ok(Frame::Keepalive { position, wants_reply: body.u8()? != 0 })
        }
        _ => Err(Malformed),
    }
}

pub(super) fn parse_in_block(body: Bytes) -> Result<InBlock, Malformed> {
    if body.first() != Some(&b'w') {
        let Frame::Keepalive { wants_reply, .. } = parse(body)? else { return Err(Malformed) };
        return Ok(InBlock::Keepalive { wants_reply });
    }
    let mut body = Cursor(body);
    let (_kind, position, _end, _time) = (body.u8()?, body.u64()?, body.u64()?, body.u64()?);
    let frame = match body.u8()? {
        tag @ (b'R' | b'Y' | b'I' | b'U' | b'D' | b'T') => {
            let (position, xid) = (Position::new(position), body.u32()?);
            return Ok(InBlock::Part { position, xid, tag, rest: body.0 });
        }
        b'M' => InBlock::Logged(body.u32().and_then(|_xid| logged(&mut body))?),
        b'O' => return Ok(InBlock::Origin),
        b'E' => InBlock::Stop,
        _ => return Err(Malformed),
    };
    if body.0.is_empty() { Ok(frame) } else { Err(Malformed) }
}

pub(crate) fn message(mut body: Cursor) -> Result<Message, Malformed> {
    let message = match body.u8()? {
        b'B' => Message::Begin {
            commit: Position::new(body.u64()?),
            committed_at_micros: body.time_micros()?,
            xid: body.u32()?,
        },
        b'C' => {
            let (_flags, _commit, end, _time) = (body.u8()?, body.u64()?, body.u64()?, body.u64()?);
            Message::Commit { end: Position::new(end) }
        }
        b'R' => Message::Relation(relation(&mut body)?),
        b'Y' => {
            let (id, schema) = (body.u32()?, body.text()?);
            Message::Type { id, schema, name: body.text()? }
        }
        kind @ (b'I' | b'U' | b'D') => change(kind, &mut body)?,
        b'T' => {
            let (count, _options) = (body.u32()?, body.u8()?);
            Message::Truncate {
                relations: (0..count).map(|_| body.u32()).collect::<Result<_, _>>()?,
            }
        }
        b'M' => Message::Logged(logged(&mut body)?),
        b'S' => {
            Message::Streaming(Streaming::Start { xid: body.u32()?, is_first: body.u8()? != 0 })
        }
        b'c' => {
            let (xid, _flags) = (body.u32()?, body.u8()?);
            Message::Streaming(Streaming::Commit(StreamCommit {
                xid,
                commit: Position::new(body.u64()?),
                end: Position::new(body.u64()?),
                committed_at_micros: body.time_micros()?,
            }))
        }
        b'A' => {
            Message::Streaming(Streaming::Abort { xid: body.u32()?, subtransaction: body.u32()? })
        }
        b'O' => return Ok(Message::Other),
        // It might carry rows, so it must not be skipped.
        _ => return Err(Malformed),
    };
    if body.0.is_empty() { Ok(message) } else { Err(Malformed) }
}

fn logged(body: &mut Cursor) -> Result<LogMessage, Malformed> {
    let (_flags, position) = (body.u8()?, Position::new(body.u64()?));
    let prefix = body.text()?;
    let length = usize::try_from(body.u32()?).map_err(|_| Malformed)?;
    Ok(LogMessage { prefix, content: body.bytes(length)?, position })
}

fn relation(body: &mut Cursor) -> Result<Relation, Malformed> {
    let (id, name, identity) =
        (body.u32()?, TableName::new(body.text()?, body.text()?), body.u8()?);
    let column = |body: &mut Cursor| {
        Ok(RelationColumn {
            in_identity: body.u8()? & 1 != 0,
            name: body.text()?,
            type_id: body.u32()?,
            modifier: body.i32()?,
        })
    };
    let columns = (0..body.u16()?).map(|_| column(body)).collect::<Result<_, Malformed>>()?;
    Ok(Relation { id, name, identity, columns, arrival: 0 })
}

fn change(kind: u8, body: &mut Cursor) -> Result<Message, Malformed> {
    let relation = body.u32()?;
    let (tag, columns, row) = tuple(body)?;
    let rows = match (kind, tag) {
        (b'I', b'N') => ChangedRows::Insert { new: row },
        (b'U', b'N') => ChangedRows::Update { old: None, new: row },
        (b'D', b'K' | b'O') => ChangedRows::Delete { old: OldRow { row, whole: tag == b'O' } },
        (b'U', b'K' | b'O') => match tuple(body)? {
            (b'N', count, new) if count == columns => {
                let new = if new.is_partial() { new.filled_from(&row) } else { new };
                ChangedRows::Update { old: Some(OldRow { row, whole: tag == b'O' }), new }
            }
            _ => return Err(Malformed),
        },
        _ => return Err(Malformed),
    };
    Ok(Message::Change { relation, columns, rows })
}

fn tuple(body: &mut Cursor) -> Result<(u8, usize, Row), Malformed> {
    let (tag, columns) = (body.u8()?, usize::from(body.u16()?));
    Ok((tag, columns, Row::split_from(&mut body.0, columns).ok_or(Malformed)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Value;

    fn data(message: &[u8]) -> Vec<u8> {
        [b"w".as_slice(), &[0; 24], message].concat()
    }

    /// An update of relation 7 with a whole old row ('a', 'big') and a new row ('b', unchanged).
    const UPDATE: &[u8] = b"U\0\0\0\x07O\0\x02t\0\0\0\x01at\0\0\0\x03bigN\0\x02t\0\0\0\x01bu";

    #[test]
    fn an_unchanged_value_is_taken_from_the_old_row() {
        let Ok(Frame::Data { message: Message::Change { relation: 7, columns: 2, rows }, .. }) =
            parse(data(UPDATE).into())
        else {
            panic!("not parsed as a change");
        };
        assert!(rows.new_row().unwrap().values().eq([Value::Text(b"b"), Value::Text(b"big")]));
    }

    #[test]
    fn a_message_that_is_cut_short_overlong_or_unknown_is_refused() {
        let whole = data(UPDATE);
        for length in 0..whole.len() {
            assert!(parse(whole[..length].to_vec().into()).is_err(), "{length} bytes");
        }
        assert!(parse([whole.as_slice(), b"x"].concat().into()).is_err());
        assert!(parse(data(b"Z").into()).is_err());
    }

    #[test]
    fn damaged_messages_never_panic() {
        let mut random = fastrand::Rng::with_seed(7);
        let samples: [&[u8]; 3] = [
            UPDATE,
            b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
            b"T\0\0\0\x01\0\0\0\0\x07",
        ];
        let mut refused = 0;
        for round in 0..20_000 {
            let mut bytes = data(samples[round % samples.len()]);
            assert!(parse(bytes.clone().into()).is_ok());
            let index = random.usize(25..bytes.len());
            bytes[index] = random.u8(..);
            refused += usize::from(parse(bytes.into()).is_err());
        }
        assert!(refused > 1000);
    }
}
