//! Words a remedy's commands for the way that its connector is run.
//!
//! A remedy is written, and stored, with `FILE` for the connector: "run `rowferry accept FILE --all`".
//! It is worded only where it is shown, since one stored halt is read from many places.

use std::borrow::Cow;

use serde_json::Value;

use crate::model::Halt;

const COMMAND: &str = "`rowferry ";
const CONNECTOR: &str = " FILE";
const RESET: &str = "`rowferry reset FILE`";
const START_AGAIN: &str = ", then start again";
const NO_FILE: &str = " (FILE is a file of the connector's settings)";
const NO_SECRETS: &str = " (with the secrets in place of the asterisks)";

/// What a command line needs to reach one connector.
#[derive(Clone, Debug, Default)]
pub(crate) struct Invocation {
    /// The connector's file, or its name on a worker. A program may have neither.
    pub connector: Option<String>,
    pub options: Vec<String>,
    /// Whether some of `options` have asterisks for a secret.
    pub hides_secrets: bool,
    pub runner: Runner,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Runner {
    /// `rowferry run`, or a program that embeds a pipeline.
    #[default]
    Process,
    /// A program that keeps the position in stores of its own, which no command can reach.
    ProcessWithStores,
    Worker,
}

impl Invocation {
    pub fn on_worker(name: &str, url: &str) -> Self {
        let options = vec!["--worker".to_owned(), url.to_owned()];
        let connector = Some(name.to_owned());
        Self { connector, options, hides_secrets: false, runner: Runner::Worker }
    }

    /// `text`, with each of its commands as it can be pasted into a shell.
    pub fn word(&self, text: &str) -> String {
        let text = match self.runner {
            Runner::Process => text.to_owned(),
            Runner::ProcessWithStores => text.replace(RESET, "`Pipeline::reset_stores`"),
            // There, an acceptance starts the connector.
            Runner::Worker => text.replace("` and start again", "`"),
        };
        let mut parts = text.split(COMMAND);
        let (mut worded, mut has_command) = (parts.next().unwrap_or_default().to_owned(), false);
        for part in parts {
            worded += COMMAND;
            match part.split_once(CONNECTOR).filter(|(verb, _)| !verb.contains([' ', '`'])) {
                Some((verb, rest)) => {
                    has_command = true;
                    worded += &format!("{verb} {}{rest}", self.arguments());
                }
                None => worded += part,
            }
        }
        let notes = [(self.connector.is_none(), NO_FILE), (self.hides_secrets, NO_SECRETS)];
        worded.extend(notes.iter().filter(|(is_due, _)| has_command && *is_due).map(|it| it.1));
        worded
    }

    pub fn word_json(&self, json: Value) -> Value {
        map_texts(json, &|text| self.word(text))
    }

    /// Words a halt that has ended a command.
    pub fn word_refusal(&self, halt: &Halt) -> Halt {
        Halt::new(halt.code(), halt.cause(), self.word(halt.remedy()))
    }

    /// Words a halt that has ended the connector.
    pub fn word_halt(&self, halt: &Halt) -> Halt {
        Halt::new(halt.code(), halt.cause(), self.word(&self.with_restart(halt.remedy())))
    }

    /// Adds to the remedy of such a halt how to start again, where that takes a command.
    pub fn with_restart(&self, remedy: &str) -> String {
        let offers = |verb: &str| remedy.contains(&format!("{COMMAND}{verb} "));
        let has_choice = [" or ", "otherwise", ". If "].iter().any(|it| remedy.contains(it));
        // On a worker, each of these starts it.
        let has_restart = offers("accept") || offers("restart") || (offers("reset") && !has_choice);
        if self.runner != Runner::Worker || has_restart {
            return remedy.to_owned();
        }
        // As in "..., add ITEM to KEY, then start again".
        if let Some((steps, addition)) =
            remedy.strip_suffix(START_AGAIN).and_then(|it| it.rsplit_once(", add "))
            && let [item, "to", key] = addition.split(' ').collect::<Vec<_>>()[..]
        {
            let addition = shell_word(&format!("{key}={item}")).into_owned();
            return format!("{steps}, then run `rowferry restart FILE --add {addition}`");
        }
        let steps = remedy.replace(START_AGAIN, "");
        let steps = steps.strip_suffix(" then start again").unwrap_or(&steps);
        format!(
            "{}; then run `rowferry restart FILE`, adding --set KEY=VALUE to change a setting",
            steps.trim_end_matches([',', ';'])
        )
    }

    /// What stands for `FILE` in a command.
    pub fn arguments(&self) -> String {
        let connector = self.connector.as_deref().unwrap_or("FILE");
        let words = [connector].into_iter().chain(self.options.iter().map(String::as_str));
        Vec::from_iter(words.map(shell_word)).join(" ")
    }
}

/// Undoes a worker's wording for this connector, so that a command can give its own URL and options.
pub(crate) fn unword(name: &str, text: &str) -> String {
    let worded = format!(" {} --worker ", shell_word(name));
    let mut parts = text.split(&worded);
    let first = parts.next().unwrap_or_default().to_owned();
    let after_url = parts.map(|part| part.trim_start_matches(|it| it != ' ' && it != '`'));
    after_url.fold(first, |text, rest| text + CONNECTOR + rest)
}

impl Halt {
    /// With its remedy as [`unword`] gives it.
    pub(crate) fn unworded(&self, name: &str) -> Self {
        Self::new(self.code(), self.cause(), unword(name, self.remedy()))
    }
}

/// The flags that name these tables in a remedy's command.
pub(crate) fn table_flags(tables: impl IntoIterator<Item = impl ToString>) -> String {
    let flag = |table: String| format!("--table {}", shell_word(&table));
    Vec::from_iter(tables.into_iter().map(|table| flag(table.to_string()))).join(" ")
}

/// The way back for a topic whose rows have no key to be repaired by.
pub(crate) fn keyless_remedy(topic: &str) -> String {
    format!(
        "rows that have no key cannot be repaired; to rebuild topic {topic}, which discards its \
         history and any other writer's records, delete it, run \
         `rowferry backfill FILE --topic {topic}`, and follow the halt that comes of that"
    )
}

/// Only a NUL cannot be quoted, and no name or path holds one.
fn shell_word(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or_default()
}

/// `json` with `change` made to each of its strings.
pub(crate) fn map_texts(json: Value, change: &impl Fn(&str) -> String) -> Value {
    match json {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|it| map_texts(it, change)).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(key, it)| (key, map_texts(it, change))).collect()
        }
        other => other,
    }
}
