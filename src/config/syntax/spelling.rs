//! Finds the known name that a misspelled one is close to.

/// The edits between two names, if there are at most `edits_max`. Counting them takes the product
/// of the lengths, so those are compared first.
pub(crate) fn distance(given: &str, known: &str, edits_max: usize) -> Option<usize> {
    let length = given.chars().take(known.len() + edits_max + 1).count();
    let is_near = length.abs_diff(known.len()) <= edits_max;
    is_near.then(|| strsim::damerau_levenshtein(given, known)).filter(|&edits| edits <= edits_max)
}

/// ` (did you mean …?)`, or nothing if no known name is close.
pub(crate) fn suggestion<'a>(
    name: &str,
    prefix: &str,
    known: impl Iterator<Item = &'a str>,
) -> String {
    let near = known.filter_map(|known| Some((distance(name, known, 3)?, known)));
    near.min().map_or_else(String::new, |(_, known)| format!(" (did you mean {prefix}{known}?)"))
}
