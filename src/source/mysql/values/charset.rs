//! Turns text in any of the server's character sets into UTF-8.
//!
//! MySQL's code tables differ from the standards' in places, and some are its own. So they are
//! read from the server, and a character is whatever the server would convert it to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::catalog::Collations;
use super::numbers::append_hex;
use crate::model::Fault;
use crate::runtime::lock;
use crate::source::mysql::conn::{Client, Input, input::malformed};

/// Stands before bytes that are no character. It is not UTF-8, so the value halts if it is ever
/// encoded, and not if its column is left out.
pub(super) const UNMAPPED: u8 = 0xFF;

/// A character set is the same on every server, and its table takes up to a second to read.
static LOADED: Mutex<BTreeMap<String, Arc<CodeTable>>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub(super) enum Charset {
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
    Utf32,
    /// With `is_key`, a code is refused if the server would write its character with another: two
    /// rows would share a key, and neither could be found by it.
    Coded {
        table: Arc<CodeTable>,
        is_key: bool,
    },
}

pub(super) struct CodeTable {
    single: [Option<Mapped>; 256],
    /// By their bytes, as a big-endian number. No code is the start of another.
    multiple: HashMap<u32, Mapped>,
    keeps_ascii: bool,
    is_gb18030: bool,
}

#[derive(Clone, Copy)]
struct Mapped {
    character: char,
    converts_back: bool,
}

impl Charset {
    /// `bytes_max` is the length of its longest character.
    pub async fn load(
        client: &mut Client,
        name: &str,
        bytes_max: u32,
        is_key: bool,
    ) -> Result<Self, Fault> {
        Ok(match name {
            // A `binary` column that gets here is an ENUM or a SET.
            "utf8mb4" | "utf8mb3" | "utf8" | "binary" => Self::Utf8,
            "ucs2" | "utf16" => Self::Utf16 { is_big_endian: true },
            "utf16le" => Self::Utf16 { is_big_endian: false },
            "utf32" => Self::Utf32,
            _ => Self::Coded { table: CodeTable::load(client, name, bytes_max).await?, is_key },
        })
    }

    #[inline]
    pub fn append(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        match self {
            Self::Utf8 => out.extend_from_slice(bytes),
            Self::Utf16 { is_big_endian } => {
                let read = if *is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                let (units, rest) = bytes.as_chunks();
                for character in char::decode_utf16(units.iter().copied().map(read)) {
                    match character {
                        Ok(character) => push(out, character),
                        Err(error) => unmapped(out, &error.unpaired_surrogate().to_be_bytes()),
                    }
                }
                unmapped(out, rest);
            }
            Self::Utf32 => {
                let (units, rest) = bytes.as_chunks();
                for unit in units {
                    match char::from_u32(u32::from_be_bytes(*unit)) {
                        Some(character) => push(out, character),
                        None => unmapped(out, unit),
                    }
                }
                unmapped(out, rest);
            }
            Self::Coded { table, is_key } => table.append(out, bytes, *is_key),
        }
    }
}

/// Text that a client sent, in the character set of this collation.
pub(in crate::source::mysql) async fn decode_text(
    client: &mut Client,
    (collations, collation): (&Collations, u16),
    bytes: &[u8],
) -> Result<String, Fault> {
    let (name, bytes_max) =
        collations.charset(collation.into()).ok_or_else(|| malformed("a collation"))?;
    let mut text = Vec::new();
    Charset::load(client, name, bytes_max, false).await?.append(&mut text, bytes);
    Ok(String::from_utf8_lossy(&text).into_owned())
}

impl CodeTable {
    async fn load(client: &mut Client, name: &str, bytes_max: u32) -> Result<Arc<Self>, Fault> {
        let loaded = || lock(&LOADED);
        if let Some(table) = loaded().get(name) {
            return Ok(table.clone());
        }
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(malformed("a character set's name").into());
        }
        let codes = client.rows(&code_query(name, bytes_max)).await?;
        let table = Arc::new(Self::new(codes, name == "gb18030"));
        loaded().insert(name.to_owned(), table.clone());
        Ok(table)
    }

    /// Each code comes with the UTF-8 that the server makes of it, and whether that converts back.
    pub fn new(codes: Vec<(u32, Vec<u8>, bool)>, is_gb18030: bool) -> Self {
        let (mut single, mut multiple) = ([None; 256], HashMap::default());
        for (code, utf8, converts_back) in codes {
            let mut characters = str::from_utf8(&utf8).unwrap_or_default().chars();
            let (Some(character), None) = (characters.next(), characters.next()) else { continue };
            let is_stand_in = match character {
                '?' => !converts_back,
                char::REPLACEMENT_CHARACTER => !is_gb18030,
                _ => false,
            };
            let mapped = Mapped { character, converts_back };
            match u8::try_from(code) {
                _ if is_stand_in => {}
                Ok(byte) => single[usize::from(byte)] = Some(mapped),
                Err(_) => drop(multiple.insert(code, mapped)),
            }
        }
        let keeps_ascii = (0..128_u8).zip(single).all(|(byte, mapped)| {
            mapped.is_some_and(|it: Mapped| it.character == char::from(byte) && it.converts_back)
        });
        Self { single, multiple, keeps_ascii, is_gb18030 }
    }

    fn append(&self, out: &mut Vec<u8>, mut bytes: &[u8], is_key: bool) {
        if self.keeps_ascii && bytes.is_ascii() {
            return out.extend_from_slice(bytes);
        }
        while !bytes.is_empty() {
            let (length, mapped) = self.first(bytes).unzip();
            let code;
            (code, bytes) = bytes.split_at(length.unwrap_or(1));
            match mapped {
                Some(mapped) if mapped.converts_back || !is_key => push(out, mapped.character),
                _ => unmapped(out, code),
            }
        }
    }

    #[inline]
    fn first(&self, bytes: &[u8]) -> Option<(usize, Mapped)> {
        if let Some(mapped) = self.single[usize::from(*bytes.first()?)] {
            return Some((1, mapped));
        }
        (2..=4).find_map(|length| {
            let code = u32::try_from(Input(bytes).big_endian(length)?).ok()?;
            let listed = self.multiple.get(&code).copied();
            let computed = || beyond_first_plane(code).filter(|_| self.is_gb18030);
            Some((length.into(), listed.or_else(computed)?))
        })
    }
}

/// GB 18030 numbers the other planes in order, which spares reading a million codes.
fn beyond_first_plane(code: u32) -> Option<Mapped> {
    let bytes @ [0x90..=0xE3, b'0'..=b'9', 0x81..=0xFE, b'0'..=b'9'] = code.to_be_bytes() else {
        return None;
    };
    let [a, b, c, d] = bytes.map(u32::from);
    let index = (((a - 0x90) * 10 + b - 0x30) * 126 + c - 0x81) * 10 + d - 0x30;
    Some(Mapped { character: char::from_u32(0x1_0000 + index)?, converts_back: true })
}

/// Asks about every run of bytes that could be a character.
fn code_query(charset: &str, bytes_max: u32) -> String {
    let halves: Vec<_> = (0..16).map(|half| format!("SELECT {half}")).collect();
    let longer = match bytes_max {
        3 => "UNION ALL SELECT 0x8F0000 + a.n * 256 + b.n FROM byte a, byte b
              WHERE a.n > 160 AND b.n > 160",
        4 => "UNION ALL SELECT 0x81300030 + (a.n << 24) + (b.n << 16) + (c.n << 8) + d.n
              FROM half a, half b, byte c, half d WHERE a.n < 4 AND b.n < 10 AND c.n > 128 AND d.n < 10",
        _ => "",
    };
    let utf8 = format!("CONVERT(CONVERT(CHAR(n) USING {charset}) USING utf8mb4)");
    format!(
        "WITH half (n) AS ({}),
              byte (n) AS (SELECT a.n * 16 + b.n FROM half a, half b),
              code (n) AS (SELECT n FROM byte
                           UNION ALL SELECT a.n * 256 + b.n FROM byte a, byte b
                           WHERE {bytes_max} > 1 AND a.n > 128 AND b.n >= 64 {longer})
         SELECT n, CAST({utf8} AS BINARY), CAST(CONVERT({utf8} USING {charset}) AS BINARY) <=> CHAR(n)
         FROM code WHERE {utf8} IS NOT NULL",
        halves.join(" UNION ALL ")
    )
}

#[inline]
fn push(out: &mut Vec<u8>, character: char) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}

fn unmapped(out: &mut Vec<u8>, bytes: &[u8]) {
    if !bytes.is_empty() {
        out.push(UNMAPPED);
        append_hex(out, bytes);
    }
}
