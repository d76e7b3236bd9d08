//! Debezium's one post-processor reads again the large values that an update left out of the log.
//! That is what `unchanged.toast.handling=reread` does, so its settings are only checked.

use super::choices::UnchangedValues;
use super::declared;
use crate::config::schema::Reader;

const RESELECT: &str = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";

pub(super) fn check(reader: &mut Reader, unchanged_values: UnchangedValues) {
    for alias in reader.list(declared::POST_PROCESSORS) {
        // Debezium takes the keys under either.
        let prefixes = [format!("post.processors.{alias}."), format!("{alias}.")];
        let typed = prefixes.iter().find_map(|prefix| {
            Some((prefix, reader.entries.remove(&format!("{prefix}type"))?.trim().to_owned()))
        });
        let (prefix, class) = typed.unwrap_or((&prefixes[0], String::new()));
        let options = reader.family(&format!("{prefix}reselect."));
        let is =
            |option, value| options.get(option).is_some_and(|it| it.eq_ignore_ascii_case(value));
        if class.is_empty() {
            reader
                .errors
                .push(format!("{prefix}type is required, as post.processors lists {alias}"));
        } else if class != RESELECT {
            reader.errors.push(format!(
                "{prefix}type is {class}, a Java class that rowferry cannot load; remove {alias} \
                 from post.processors"
            ));
        } else if unchanged_values != UnchangedValues::Reread && !is("unavailable.values", "false")
        {
            let fault = format!("must be reread, as the post-processor {alias} asks for that");
            reader.reject(declared::UNCHANGED_VALUES, fault);
        } else if is("error.handling.mode", "fail") {
            reader.warnings.push(format!(
                "{prefix}reselect.error.handling.mode has no effect: a row that is gone keeps the \
                 placeholder, and its delete follows"
            ));
        }
    }
}
