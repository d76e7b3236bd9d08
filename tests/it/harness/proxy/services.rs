//! Rules that make the test broker look like another service that speaks Kafka's protocol.

use std::collections::HashMap;

use memchr::memmem;

use super::Verdict;
pub use super::wire::broker_address;
use super::wire::{Kind, Message};

/// A record that [`redpanda`] turns into the control batch that begins a transaction there. Its key
/// is that of a control record of no known type.
pub const BEGIN: (&[u8], &[u8]) = (b"\0\0\xFF\xFF", b"begins a transaction");

/// Where these lie in a batch.
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const FIRST_SHORT_KEY: usize = 66;

pub fn redpanda(message: &mut Message) -> Verdict {
    if message.kind != Kind::FETCH {
        return Verdict::Forward;
    }
    for value in Vec::from_iter(memmem::find_iter(&message.bytes, BEGIN.1)) {
        let start = value - 1 - BEGIN.0.len() - FIRST_SHORT_KEY;
        let batch = &mut message.bytes[start..=value + BEGIN.1.len()];
        batch[ATTRIBUTES + 1] |= 0x20;
        let crc = crc32c(&batch[ATTRIBUTES..]);
        batch[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    }
    Verdict::Forward
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82F6_3B78);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// Replaces the broker's refusals of SASL. `judge` is given the client's message, and gives the
/// session's life in milliseconds, or why it is refused.
pub fn login(
    mechanism: &'static str,
    mut judge: impl FnMut(&str) -> Result<i64, &'static str> + Send,
) -> impl FnMut(&mut Message) + Send {
    let string = |text: &str| [&[0, u8::try_from(text.len()).unwrap()], text.as_bytes()].concat();
    let mut answers = HashMap::new();
    move |message| {
        if !matches!(message.kind, Kind::SASL_HANDSHAKE | Kind::SASL_AUTHENTICATE) {
            return;
        }
        if !message.from_client {
            let answer: Vec<u8> = answers.remove(&message.connection).unwrap();
            let length = u32::try_from(4 + answer.len()).unwrap().to_be_bytes();
            message.bytes = [&length, &message.bytes[4..8], &answer].concat();
            return;
        }
        let answer = if message.kind == Kind::SASL_HANDSHAKE {
            let error = if message.contains(mechanism) { 0 } else { 33 };
            [vec![0, error, 0, 0, 0, 1], string(mechanism)].concat()
        } else {
            // After the header, which ends with the client's id, and a length.
            let said = &message.bytes[14 + usize::from(message.bytes[13]) + 4..];
            let (error, why, life) = match judge(str::from_utf8(said).unwrap()) {
                Ok(life) => (0, "", life),
                Err(why) => (58, why, 0),
            };
            [vec![0, error], string(why), vec![0; 4], life.to_be_bytes().into()].concat()
        };
        answers.insert(message.connection, answer);
    }
}

/// Of the one batch that ends a Produce request: 0 for none, 1 for gzip.
pub fn codec(request: &Message) -> u8 {
    let is_batch = |bytes: &&[u8]| {
        let length = u32::from_be_bytes(bytes[8..12].try_into().unwrap()) as usize;
        bytes[..8] == [0; 8] && bytes[16] == 2 && bytes.len().abs_diff(12 + length) <= 3
    };
    (0..).map(|start| &request.bytes[start..]).find(is_batch).unwrap()[ATTRIBUTES + 1] & 7
}

/// Gives the requests of transactions keys that no client knows, in an answer to ApiVersions.
pub fn unlist_transactions(answer: &mut Message) {
    let count = usize::from(answer.bytes[10]) - 1;
    for entry in answer.bytes[11..].chunks_mut(7).take(count) {
        entry[0] |= u8::from((24..=28).contains(&entry[1]));
    }
}
