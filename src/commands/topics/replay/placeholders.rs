//! Replaces the placeholder of a large value that an update left alone, from the key's earlier row.

use std::collections::HashMap;
use std::ops::ControlFlow;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use memchr::memmem::{self, Finder};
use serde_json::json;

use crate::format::json_reader::{self, PLAIN};
use crate::format::{Datum, Decoder, Kind, logical};

pub(super) struct Placeholders {
    /// The placeholder in each encoding, to search a record's bytes for.
    encoded: Vec<Finder<'static>>,
    /// The placeholder as a field's JSON, or as an item in it.
    printed: Vec<String>,
    /// The placeholder as the string converter writes it.
    bare: [String; 2],
}

impl Placeholders {
    pub fn new(placeholder: &str) -> Self {
        let bytes = placeholder.as_bytes();
        let base64 = BASE64_STANDARD.encode(bytes);
        let uuid = uuid::Builder::from_md5_bytes(Md5::digest(bytes).into()).into_uuid().to_string();
        let numbers = json!(bytes).to_string();
        let varints = bytes.iter().flat_map(|&byte| match byte {
            ..0x40 => vec![byte << 1],
            _ => vec![byte << 1 | 0x80, 1],
        });
        let texts = [placeholder, &base64, &uuid];
        let encoded =
            texts.into_iter().chain([&*numbers]).map(Vec::from).chain([varints.collect()]);
        let digits = logical::decimal(bytes, 0).unwrap_or_default();
        let printed = texts.into_iter().chain([&*digits]).map(|text| json!(text).to_string());
        Self {
            encoded: encoded.map(|needle| Finder::new(&needle).into_owned()).collect(),
            printed: printed.chain([numbers.clone()]).collect(),
            bare: [placeholder.to_owned(), base64.clone()],
        }
    }

    pub fn may_be_in(&self, row: Datum<'_>) -> bool {
        self.encoded.iter().any(|finder| finder.find(row.bytes).is_some())
    }

    /// `row` with each placeholder replaced by that field of `earlier`; `None` if either is
    /// malformed.
    pub fn fill(
        &self,
        decoder: &Decoder,
        row: Datum<'_>,
        earlier: Datum<'_>,
    ) -> Option<(Kind, Vec<u8>)> {
        let is_text = row.kind == Kind::Text;
        let known: HashMap<_, _> = fields(decoder, earlier)?.into_iter().collect();
        let (opening, between): (&[u8], &[u8]) =
            if is_text { (b"Struct{", b"=") } else { (b"{", b":") };
        let mut filled = opening.to_vec();
        for (name, value) in fields(decoder, row)? {
            let is_placeholder = match is_text {
                true => self.bare.iter().any(|placeholder| placeholder.as_bytes() == value),
                false => self.is_printed(&value),
            };
            let value = known.get(&name).filter(|_| is_placeholder).unwrap_or(&value);
            filled.extend([&name, between, value, b","].concat());
        }
        logical::close(&mut filled, b'}');
        Some((if is_text { Kind::Text } else { Kind::Json(PLAIN) }, filled))
    }

    fn is_printed(&self, value: &[u8]) -> bool {
        let is_string = value.starts_with(b"\"");
        self.printed.iter().map(String::as_bytes).any(|placeholder| match is_string {
            true => value == placeholder,
            false => memmem::find(value, placeholder).is_some(),
        })
    }
}

/// Each field's name and value, as they are printed.
fn fields(decoder: &Decoder, row: Datum<'_>) -> Option<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut fields, mut printed) = (Vec::new(), Vec::new());
    let mut note = |name: Vec<u8>, value: &[u8]| {
        fields.push((name, value.to_vec()));
        ControlFlow::Continue(())
    };
    if row.kind == Kind::Text {
        let bytes = |value: Option<Datum<'_>>| value.map(|value| value.bytes.to_vec());
        decoder
            .fields(row, |name, value| note(name.into(), &bytes(value).unwrap_or_default()))
            .ok()?;
    } else {
        decoder.write_json(row, &mut printed).ok()?;
        json_reader::members(&printed, |name, value| note([b"\"", name, b"\""].concat(), value))?;
    }
    Some(fields)
}
