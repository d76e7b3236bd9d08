//! Which of a table's new columns may be an old one under another name.
//!
//! No log tells a rename from a drop and an addition, so this goes by where the columns stand, and
//! errs towards protecting too much.

/// A name, and its type's if that is known.
pub(super) type NamedColumn = (String, Option<String>);

/// The columns of `now` that may hold what `earlier[index]` held, other than the one of its name,
/// and whether that is as good as certain.
pub(super) fn renamed_to<'a>(
    earlier: &[NamedColumn],
    now: &'a [NamedColumn],
    index: usize,
) -> (Vec<&'a String>, bool) {
    let has = |columns: &[NamedColumn], name: &String| columns.iter().any(|it| it.0 == *name);
    let (name, kind) = &earlier[index];
    let fits = |it: &&NamedColumn| kind.is_none() || it.1.is_none() || it.1 == *kind;
    let added: Vec<_> = now.iter().filter(|it| !has(earlier, &it.0)).collect();
    let others_gone = earlier.iter().any(|it| it.0 != *name && !has(now, &it.0));
    let in_its_place = now.get(index).filter(|it| !others_gone && added.contains(it)).filter(fits);
    let certain =
        |successor: Option<&'a NamedColumn>| (Vec::from_iter(successor.map(|it| &it.0)), true);
    if !has(now, name) {
        return match (in_its_place, added.as_slice()) {
            (Some(successor), _) => certain(Some(successor)),
            (None, [only]) if fits(only) => certain(Some(only)),
            (None, _) => (added.iter().map(|it| &it.0).collect(), false),
        };
    }
    // It has been renamed and its name given to a new column, or two have swapped their names.
    let is_first_moved = earlier.iter().zip(now).take(index).all(|(one, other)| one.0 == other.0);
    let rank = earlier[..index].iter().filter(|it| has(now, &it.0)).count();
    let of_its_rank = now.iter().filter(|it| has(earlier, &it.0)).nth(rank);
    let swapped = of_its_rank.filter(|it| it.0 != *name).filter(fits);
    certain(in_its_place.filter(|_| is_first_moved).or(swapped))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of `ssn`. A name that ends in `#` is an integer's, and `?` ends an answer that is in doubt.
    fn heirs_of_ssn(earlier: &str, now: &str) -> String {
        let known = |name: &str| (name.to_owned(), Some(name.ends_with('#').to_string()));
        let [earlier, now] = [earlier, now].map(|it| Vec::from_iter(it.split(' ').map(known)));
        let index = earlier.iter().position(|it| it.0 == "ssn").unwrap();
        let (renamed_to, is_certain) = renamed_to(&earlier, &now, index);
        let doubt = if is_certain || renamed_to.is_empty() { "" } else { "?" };
        Vec::from_iter(renamed_to.into_iter().cloned()).join(" ") + doubt
    }

    #[test]
    fn a_renamed_or_swapped_column_is_found() {
        for (now, expected) in [
            ("id# name tax city", "tax"),
            ("id# name tax city added", "tax"),
            ("id# tax city", "tax"),
            ("tax id# name city", "tax"),
            ("id# name old city ssn", "old"),
            ("id# ssn name city", "name"),
            ("id# name city ssn", "city"),
            ("id# tax city added", "tax added?"),
            ("id# name tax# city", "tax#?"),
        ] {
            assert_eq!(heirs_of_ssn("id# name ssn city", now), expected, "{now}");
        }
    }

    #[test]
    fn changes_to_other_columns_leave_no_heir() {
        for now in [
            "id# name ssn city added",
            "id# added name ssn city",
            "id# ssn city",
            "id# title ssn city",
            "id# name added# ssn city",
            "id# name city",
        ] {
            assert_eq!(heirs_of_ssn("id# name ssn city", now), "", "{now}");
        }
    }
}
