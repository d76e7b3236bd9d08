//! What the fuzzers' entry points share.

use super::{Fault, HaltCode, Stored};

/// Seeds carry it where row values and secrets go, so that an error that quotes one is noticed.
pub(crate) const CANARY: &str = "kanarienvogel";

/// One parser, as a fuzzer drives it.
pub struct Target {
    /// What `./dev fuzz` calls it.
    pub name: &'static str,
    /// Panics at a fault. Says whether the parser took the input.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that the parser takes.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// What is worth splicing into them.
    pub words: fn() -> Vec<String>,
}

/// Takes choices and parts off the front of an input. Any bytes will do, and so will none.
pub(crate) struct Script<'a>(pub &'a [u8]);

impl<'a> Script<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    pub fn choose<'b, T>(&mut self, choices: &'b [T]) -> &'b T {
        &choices[usize::from(self.byte()) % choices.len()]
    }

    /// The rest, cut at a marker. Lengths would break whenever a mutation adds or drops a byte.
    pub fn parts(self) -> impl Iterator<Item = &'a [u8]> {
        let ends = memchr::memmem::find_iter(self.0, MARKER).chain([self.0.len()]);
        ends.scan(0, move |start, end| {
            Some(&self.0[std::mem::replace(start, end + MARKER.len())..end])
        })
    }

    /// The input that has these choices, and then these parts.
    pub fn write(choices: &[u8], parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let parts: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
        [choices, &parts.join(MARKER.as_bytes())].concat()
    }
}

const MARKER: &str = "~|~>";

/// A dictionary of what `list` has between its spaces.
pub(crate) fn words(list: &str) -> Vec<String> {
    list.split_whitespace().chain([MARKER]).map(str::to_owned).collect()
}

/// Bad input is no bug of ours, and its error shows no value.
#[track_caller]
pub(crate) fn check_refusal(fault: impl Into<Fault>) {
    let halt = fault.into().into_halt();
    assert!(halt.code() != HaltCode::Internal && !halt.to_string().contains(CANARY), "{halt}");
}

/// Opens a stored value, and checks that what it is then stored as opens as the same.
pub(crate) fn reopen<T: Stored>(bytes: &[u8]) -> Option<T> {
    let value = T::decode(bytes).map_err(check_refusal).ok()?;
    let written = value.encode();
    assert!(T::decode(&written).unwrap().encode() == written, "{} changes", T::NAME);
    Some(value)
}
