//! A list of patterns that may spell out thousands of names, and need not try each on every name.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use super::pattern::Pattern;
use crate::model::Blocker;

#[derive(Clone, Debug, Default)]
pub(crate) struct PatternList {
    patterns: Vec<Pattern>,
    /// The patterns that are plain names, by that name in lower case.
    plain: HashMap<Vec<u8>, Vec<usize>>,
    /// By a plain name's length, where its dots can be. A dot matches any character.
    dots: HashMap<usize, BTreeSet<Vec<usize>>>,
    others: Vec<usize>,
}

impl From<Vec<Pattern>> for PatternList {
    fn from(patterns: Vec<Pattern>) -> Self {
        let mut list = Self::default();
        for (index, pattern) in patterns.iter().enumerate() {
            if let Some(name) = pattern.plain_name().map(String::into_bytes) {
                let dots = (0..name.len()).filter(|&at| name[at] == b'.').collect();
                list.dots.entry(name.len()).or_default().insert(dots);
                list.plain.entry(name).or_default().push(index);
            } else {
                list.others.push(index);
            }
        }
        Self { patterns, ..list }
    }
}

impl PatternList {
    /// Those that could match `text`, in order.
    pub fn candidates(&self, text: &str) -> impl Iterator<Item = &Pattern> + use<'_> {
        let mut indexes = self.others.clone();
        if !text.is_ascii() {
            // Its characters can be longer than a dot, or be an ASCII letter in another case.
            indexes = Vec::from_iter(0..self.patterns.len());
        } else if let Some(shapes) = self.dots.get(&text.len()) {
            for dots in shapes {
                let mut name = text.as_bytes().to_ascii_lowercase();
                dots.iter().for_each(|&at| name[at] = b'.');
                indexes.extend(self.plain.get(&name).into_iter().flatten());
            }
            indexes.sort_unstable();
            indexes.dedup();
        }
        indexes.into_iter().map(|index| &self.patterns[index])
    }

    /// Those that match none of `names`.
    pub fn unmatched(&self, names: &[String]) -> impl Iterator<Item = &Pattern> + use<'_> {
        let mut matched = BTreeSet::new();
        for name in names {
            for pattern in self.candidates(name) {
                if !matched.contains(pattern.source()) && pattern.matches_text(name) {
                    matched.insert(pattern.source());
                }
            }
        }
        self.patterns.iter().filter(move |pattern| !matched.contains(pattern.source()))
    }
}

impl Deref for PatternList {
    type Target = [Pattern];

    fn deref(&self) -> &[Pattern] {
        &self.patterns
    }
}

/// An include list or an exclude list; with neither, it admits everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameFilter {
    pub include: PatternList,
    pub exclude: PatternList,
}

impl NameFilter {
    pub fn admits(&self, name: &str) -> bool {
        (self.include.is_empty() || self.include.candidates(name).any(|it| it.matches_text(name)))
            && !self.exclude.candidates(name).any(|it| it.may_match(name))
    }

    /// Set if `name` is not admitted, and a pattern could not be matched with it.
    pub fn undecided(&self, name: &str) -> Option<Blocker> {
        let mut patterns = self.include.candidates(name).chain(self.exclude.candidates(name));
        patterns.find_map(|pattern| pattern.undecided(name)).filter(|_| !self.admits(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::syntax::pattern::compile_patterns;

    #[test]
    fn no_pattern_that_matches_is_passed_over_and_few_others_are_tried() {
        let names = String::from_iter((0..50).map(|n| format!(",s.t{n}")));
        let list = format!(r"s.k,S\.K,a.b.c,a-b.c,s\\.k,s.t[0-9],\Qs.k\E,s.é{names}");
        let list = PatternList::from(compile_patterns(&list).unwrap());
        let texts =
            ["s.k", "S_K", "séK", "s.\u{212a}", "a.b.c", "a-b.c", r"s\xk", "s.É", "s.T7", ""];
        for text in texts {
            let matches = |pattern: &&Pattern| pattern.matches_text(text);
            let found = list.candidates(text).filter(matches).map(Pattern::source);
            assert!(found.eq(list.iter().filter(matches).map(Pattern::source)), "{text}");
        }
        assert_eq!(list.candidates("s.t17").count(), list.others.len() + 1);
        assert_eq!(list.unmatched(&["s.t7".into(), "s.t17".into()]).count(), list.len() - 3);
    }
}
