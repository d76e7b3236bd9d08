//! Selects a table's rows, so that they come out as they do from the log.

use std::io::Write;
use std::net::Ipv6Addr;
use std::sync::Arc;

use super::catalog::{self, Listed};
use super::cell::append_text;
use super::charset::Charset;
use super::numbers::{append_bits, append_bytes, append_float, append_vector, without_padding};
use crate::model::{Column, Fault, Halt, RowPage, SqlType, Table, TableName, Value};
use crate::source::mysql::conn::{Client, Input, input::malformed, sql};

#[derive(Clone)]
pub(in crate::source::mysql) struct Description {
    pub table: Arc<Table>,
    /// `PRIMARY`, or the unique index that stands in for it.
    pub key_index: Option<String>,
    /// Changes whenever the order of the keys may.
    pub key_shape: String,
    readings: Vec<Reading>,
}

/// How a column is selected, and what is done to the server's text for it.
#[derive(Clone)]
enum Reading {
    Plain,
    Number,
    /// The server prints a float with six digits, and either kind with its declared scale. The
    /// result of arithmetic has all that it needs.
    Float,
    Double,
    Bits(u8),
    /// As its stored bytes. The server would put `?` for what it cannot convert.
    Text {
        charset: Charset,
        is_padded: bool,
    },
    Bytes,
    Json,
    Vector,
    /// The server shortens an address by rules of its own.
    Inet6,
}

/// `None` if there is no such table, or none that the account may see.
pub(in crate::source::mysql) async fn describe(
    client: &mut Client,
    name: &TableName,
) -> Result<Option<Description>, Fault> {
    let listed: Vec<_> =
        catalog::columns(client, name).await?.into_iter().collect::<Result<_, _>>()?;
    let (key_index, key) = catalog::key(client, name, &listed).await?.unzip();
    let key = key.unwrap_or_default();
    if listed.is_empty() {
        return Ok(None);
    } else if key.len() != listed.iter().filter(|listed| listed.is_key).count() {
        return Err(Fault::Retriable(malformed(format_args!("a key for {name}"))));
    }
    let mut readings = Vec::new();
    for column in &listed {
        readings.push(Reading::of(column, client).await?);
    }
    let shape = |&index: &usize| {
        let Listed { column, collation, .. } = &listed[index];
        (&column.name, &column.kind.class, collation)
    };
    let key_shape = serde_json::json!(key.iter().map(shape).collect::<Vec<_>>()).to_string();
    let columns = listed.into_iter().map(|listed| listed.column).collect();
    let table = Arc::new(Table { name: name.clone(), columns, key });
    Ok(Some(Description { table, key_index, key_shape, readings }))
}

impl Description {
    /// The table cut down to its key's columns, in the key's order.
    pub fn key_only(&self) -> Self {
        let Table { name, columns, key } = &*self.table;
        let (columns, readings) =
            key.iter().map(|&index| (columns[index].clone(), self.readings[index].clone())).unzip();
        let table = Arc::new(Table { name: name.clone(), columns, key: (0..key.len()).collect() });
        Self { table, readings, ..self.clone() }
    }

    pub fn select_list(&self) -> String {
        let expression = |(column, reading): (&Column, &Reading)| {
            let name = sql::identifier(&column.name);
            match reading {
                Reading::Float | Reading::Double => format!("{name} * 1e0"),
                Reading::Text { charset: Charset::Utf8, .. } => name,
                Reading::Text { .. } => format!("CAST({name} AS BINARY)"),
                _ => name,
            }
        };
        self.table.columns.iter().zip(&self.readings).map(expression).collect::<Vec<_>>().join(", ")
    }

    /// `row` is an answer to [`select_list`](Self::select_list) in the text protocol.
    pub fn append(&self, row: &[u8], page: &mut RowPage) -> Result<(), Halt> {
        let mut row = Input(row);
        for (index, reading) in self.readings.iter().enumerate() {
            let is_read = row.value().and_then(|text| match text {
                Some(text) => {
                    Value::pack_written(&mut page.packed, |out| reading.append(out, text))
                }
                None => {
                    Value::Null.pack(&mut page.packed);
                    Some(())
                }
            });
            is_read.ok_or_else(|| {
                let Table { name, columns, .. } = &*self.table;
                malformed(format_args!("a value in column {} of {name}", columns[index].name))
            })?;
        }
        page.end_row();
        Ok(())
    }
}

impl Reading {
    async fn of(listed: &Listed, client: &mut Client) -> Result<Self, Fault> {
        use SqlType::*;
        let Some(kind) = listed.column.kind.declared() else { return Ok(Self::Plain) };
        Ok(match *kind {
            Integer { .. } | Decimal { .. } | Year => Self::Number,
            Float { .. } => Self::Float,
            Double => Self::Double,
            Bit { bits } => Self::Bits(bits),
            Date | Time { .. } | DateTime { .. } | Timestamp { .. } | Uuid | Inet4 => Self::Plain,
            Inet6 => Self::Inet6,
            Char { .. } | VarChar { .. } | Text { .. } | Enum { .. } | Set { .. } => {
                let is_key = listed.is_key && !matches!(kind, Enum { .. } | Set { .. });
                let charset = match &listed.charset {
                    Some((name, bytes_max)) => {
                        Charset::load(client, name, *bytes_max, is_key).await?
                    }
                    None => Charset::Utf8,
                };
                Self::Text { charset, is_padded: matches!(kind, Char { .. }) }
            }
            Binary { .. } | VarBinary { .. } | Blob { .. } | Point | Geometry => Self::Bytes,
            Json => Self::Json,
            Vector => Self::Vector,
        })
    }

    #[inline]
    fn append(&self, out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
        let double = || str::from_utf8(text).ok()?.parse::<f64>().ok();
        match self {
            Self::Plain => out.extend_from_slice(text),
            Self::Number => out.extend_from_slice(without_padding(text)),
            Self::Float => append_float(out, double()? as f32),
            Self::Double => append_float(out, double()?),
            Self::Bits(bits) => append_bits(out, text, *bits)?,
            Self::Text { charset, is_padded } => append_text(out, text, charset, *is_padded),
            Self::Bytes => append_bytes(out, text),
            // Some servers leave the line breaks in a binary value's Base64 unescaped.
            Self::Json if memchr::memchr(b'\n', text).is_some() => {
                out.extend(text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\\n"[..]))
            }
            Self::Json => out.extend_from_slice(text),
            Self::Vector => append_vector(out, text)?,
            Self::Inet6 => {
                write!(out, "{}", str::from_utf8(text).ok()?.parse::<Ipv6Addr>().ok()?).ok()?
            }
        }
        Some(())
    }
}
