//! Applies a partial update's edits as a replica does, and refuses those that it would refuse.

use std::borrow::Cow;

use super::stored::{Container, Stored};
use super::{Budget, DEPTH_MAX};
use crate::source::mysql::conn::Input;

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// A document, taken apart only along the paths that were edited.
pub(super) enum Edited<'a> {
    Stored(Stored<'a>),
    Array(Vec<Edited<'a>>),
    /// In the server's order: shorter keys first.
    Object(Vec<(Cow<'a, [u8]>, Edited<'a>)>),
}

enum Leg<'a> {
    Member(Cow<'a, [u8]>),
    Item { index: usize, from_end: bool },
}

impl<'a> Edited<'a> {
    pub fn new(document: &'a [u8], edits: &'a [u8], budget: &mut Budget) -> Option<Self> {
        let (mut root, mut input) = (Self::Stored(Stored::document(document)), Input(edits));
        while let Some(operation) = input.byte() {
            let mut legs = parse_path(str::from_utf8(input.packed_string()?).ok()?)?;
            let value = match operation {
                REMOVE => None,
                _ => Some(Self::Stored(Stored::document(input.packed_string()?))),
            };
            let (last, mut parent) = (legs.pop()?, &mut root);
            for leg in legs {
                let index = parent.find(&leg, budget)?.ok()?;
                parent = parent.child(index)?;
            }
            match (operation, parent.find(&last, budget)?, parent, last) {
                (REPLACE, Ok(index), parent, _) => *parent.child(index)? = value?,
                (INSERT, Ok(index) | Err(index), Self::Array(items), _) => {
                    items.insert(index, value?)
                }
                (INSERT, Err(index), Self::Object(members), Leg::Member(key)) => {
                    members.insert(index, (key, value?))
                }
                (REMOVE, Ok(index), Self::Array(items), _) => drop(items.remove(index)),
                (REMOVE, Ok(index), Self::Object(members), _) => drop(members.remove(index)),
                _ => return None,
            }
        }
        Some(root)
    }

    /// Where the leg leads, or else where a value for it would go.
    fn find(&mut self, leg: &Leg<'_>, budget: &mut Budget) -> Option<Result<usize, usize>> {
        self.take_apart(budget)?;
        Some(match (self, leg) {
            (Self::Object(members), Leg::Member(wanted)) => members
                .binary_search_by(|(key, _)| (key.len(), &**key).cmp(&(wanted.len(), &**wanted))),
            (Self::Array(items), &Leg::Item { index, from_end }) => {
                match (index < items.len(), from_end) {
                    (true, false) => Ok(index),
                    (true, true) => Ok(items.len() - 1 - index),
                    (false, false) => Err(items.len()),
                    (false, true) => Err(0),
                }
            }
            _ => return None,
        })
    }

    fn child(&mut self, index: usize) -> Option<&mut Self> {
        match self {
            Self::Stored(_) => None,
            Self::Array(items) => items.get_mut(index),
            Self::Object(members) => members.get_mut(index).map(|(_, value)| value),
        }
    }

    fn take_apart(&mut self, budget: &mut Budget) -> Option<()> {
        let Self::Stored(stored) = *self else { return Some(()) };
        let container = Container::of(stored)??;
        budget.spend(container.entries_bytes())?;
        let value = |index| container.value(index).map(Self::Stored);
        let member = |index| {
            let key = container.key(index)?;
            budget.spend(key.len())?;
            Some((key.into(), value(index)?))
        };
        *self = match container.is_object {
            true => Self::Object((0..container.count).map(member).collect::<Option<_>>()?),
            false => Self::Array((0..container.count).map(value).collect::<Option<_>>()?),
        };
        Some(())
    }
}

/// Reads a path as the server prints it: `$.a."b c"[0][last-1]`.
fn parse_path(path: &str) -> Option<Vec<Leg<'_>>> {
    let (mut rest, mut legs) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let leg;
        (leg, rest) = match rest.strip_prefix('.') {
            Some(rest) => parse_member(rest)?,
            None => {
                let (item, rest) = rest.strip_prefix('[')?.split_once(']')?;
                let (index, from_end) = match item.strip_prefix("last") {
                    Some("") => ("0", true),
                    Some(offset) => (offset.strip_prefix('-')?, true),
                    None => (item, false),
                };
                (Leg::Item { index: index.parse().ok()?, from_end }, rest)
            }
        };
        legs.push(leg);
    }
    (legs.len() <= DEPTH_MAX).then_some(legs)
}

fn parse_member(text: &str) -> Option<(Leg<'_>, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((Leg::Member(key.into_bytes().into()), text.get(strings.byte_offset()..)?));
    }
    let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    Some((Leg::Member(key.as_bytes().into()), rest))
}
