//! `tail`: prints a topic's committed records as JSON Lines.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::TopicAccess;
use super::bounds::{Offsets, offsets_from};
use crate::compare::reading::{OUTPUT_BUFFER_BYTES, POLL_TIMEOUT, Place, Undecodable, unwritable};
use crate::format::{Change, Datum, DecodeError, Decoder};
use crate::kafka::{Ending, Message, Spans, TopicClient};
use crate::model::{Fault, Halt};
use crate::runtime::StopHandle;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tail {
    pub topic: String,
    pub start: Start,
    /// Inclusive.
    pub to_offset: Option<Offsets>,
    /// Whether to wait for more once the end has been reached.
    pub follows: bool,
    /// A JSON object of some of the key's fields, or the value of its only one.
    pub key: Option<String>,
    /// The values of `op` to print; with none, all records are.
    pub operations: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Start {
    #[default]
    First,
    End,
    Offsets(Offsets),
    /// Milliseconds since 1970.
    Time(i64),
}

impl Tail {
    /// A record that cannot be decoded is logged and left out, and makes the outcome an error.
    pub fn run(
        &self,
        access: &TopicAccess<'_>,
        stop: &StopHandle,
        output: impl Write,
    ) -> Result<(), Halt> {
        let mut undecodable = Undecodable::default();
        let outcome = self.print(access, stop, output, &mut undecodable);
        undecodable.conclude(&self.topic, outcome)
    }

    fn print(
        &self,
        access: &TopicAccess<'_>,
        stop: &StopHandle,
        output: impl Write,
        undecodable: &mut Undecodable,
    ) -> Result<(), Fault> {
        let client = access.client(stop)?;
        let follows = self.follows && self.to_offset.is_none();
        let ending = if follows { Ending::Follow } else { Ending::Stop };
        let mut reader = client.read(&self.topic, &self.spans(&client, follows)?, ending)?;
        let mut decoder = access.decoder(stop);
        let mut output = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, output);
        let mut line = Vec::new();
        while !reader.is_done() && !stop.is_stopped() {
            // Lines are held back only while more are ready.
            let timeout = if output.buffer().is_empty() { POLL_TIMEOUT } else { Duration::ZERO };
            let Some(record) = reader.poll(timeout)? else {
                output.flush().map_err(unwritable)?;
                continue;
            };
            line.clear();
            match self.write_line(&record, &mut decoder, &mut line) {
                Ok(()) => output.write_all(&line).map_err(unwritable)?,
                Err(error) => undecodable.note(&self.topic, Place::of(&record), error)?,
            }
        }
        output.flush().map_err(unwritable)
    }

    fn spans(&self, client: &TopicClient, follows: bool) -> Result<Spans, Fault> {
        let extent = client.extent(&self.topic)?;
        let mut spans = extent.clone();
        match &self.start {
            Start::First => {}
            Start::End => spans.values_mut().for_each(|span| span.start = span.end),
            Start::Offsets(offsets) => offsets.start(&self.topic, &mut spans)?,
            Start::Time(millis) => {
                let offsets = offsets_from(client, &self.topic, &extent, *millis)?;
                spans.iter_mut().for_each(|(partition, span)| span.start = offsets[partition]);
            }
        }
        if let Some(offsets) = &self.to_offset {
            offsets.end(&self.topic, &extent, &mut spans)?;
        } else if follows {
            spans.values_mut().for_each(|span| span.end = i64::MAX);
        }
        Ok(spans)
    }

    /// Writes nothing for a record that is not wanted.
    fn write_line(
        &self,
        record: &Message<'_>,
        decoder: &mut Decoder,
        line: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let [key, value] = record.payloads();
        if let Some(wanted) = &self.key {
            let key = decoder.open(key)?;
            if !key.map_or(Ok(wanted == "null"), |key| is_key(decoder, key, wanted))? {
                return Ok(());
            }
        }
        if !self.operations.is_empty() {
            let value = decoder.open(value)?;
            let change = Change::read(decoder, value)?;
            if !self.operations.iter().any(|operation| change.is(operation)) {
                return Ok(());
            }
        }
        let mut number = itoa::Buffer::new();
        line.extend(br#"{"partition":"#);
        line.extend(number.format(record.partition()).as_bytes());
        line.extend(br#","offset":"#);
        line.extend(number.format(record.offset()).as_bytes());
        line.extend(br#","timestamp":"#);
        line.extend(
            record.timestamp_millis().map_or("null", |millis| number.format(millis)).as_bytes(),
        );
        line.extend(br#","key":"#);
        decoder.write_record(key, line)?;
        line.extend(br#","value":"#);
        decoder.write_record(value, line)?;
        line.extend(b"}\n");
        Ok(())
    }
}

/// Values are compared as the text that is printed for them, with or without its quotes.
fn is_key(decoder: &Decoder, key: Datum<'_>, wanted: &str) -> Result<bool, DecodeError> {
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let parsed = serde_json::from_str::<Json>(wanted).ok();
    let is_wanted =
        |own: &str| own == wanted || parsed.as_ref().and_then(Json::as_str) == Some(own);
    let mut fields = Vec::new();
    // A key need not be a struct.
    let _ = decoder.fields(key, |name, value| {
        let value = value.and_then(|value| decoder.to_text(value).ok());
        fields.push((name.to_vec(), value.unwrap_or_else(|| "null".to_owned())));
        ControlFlow::Continue(())
    });
    let has =
        |(name, value): (&String, &Json)| fields.contains(&(name.clone().into(), text(value)));
    Ok(match (&parsed, fields.as_slice()) {
        (Some(Json::Object(members)), _) => members.iter().all(has),
        (_, [(_, only)]) if is_wanted(only) => true,
        _ => is_wanted(&decoder.to_text(key)?),
    })
}
