//! The levels of the process's log, under log4j's kind of names, which can change while it runs.
//!
//! A name is a module's path with dots, such as `rowferry.source`, and covers those beneath it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::{Registry, reload};

use super::{lock, now_millis};

const ROOT: &str = "root";
/// Other crates are shut out at every level, as some log queries and their parameters.
const OURS: [&str; 2] = ["librdkafka", "rowferry"];

static LOGGERS: Mutex<Loggers> = Mutex::new(Loggers { levels: BTreeMap::new(), filter: None });

pub(crate) struct Loggers {
    levels: BTreeMap<String, Logger>,
    filter: Option<reload::Handle<Targets, Registry>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Logger {
    pub level: LevelFilter,
    pub modified_at_millis: Option<i64>,
}

impl Loggers {
    /// The filter that the process's subscriber must have.
    pub fn install(level: LevelFilter) -> reload::Layer<Targets, Registry> {
        let logger = Logger { level, modified_at_millis: None };
        let levels = OURS.into_iter().chain([ROOT]).map(|name| (name.to_owned(), logger));
        let mut loggers = Self { levels: levels.collect(), filter: None };
        let (layer, filter) = reload::Layer::new(loggers.targets());
        loggers.filter = Some(filter);
        *lock(&LOGGERS) = loggers;
        layer
    }

    pub fn all() -> BTreeMap<String, Logger> {
        lock(&LOGGERS).levels.clone()
    }

    /// Sets the logger's level, and that of those beneath it. Gives their names.
    pub fn set(name: &str, level: LevelFilter) -> Vec<String> {
        let (mut loggers, logger) =
            (lock(&LOGGERS), Logger { level, modified_at_millis: Some(now_millis()) });
        loggers.levels.insert(name.to_owned(), logger);
        let covered =
            loggers.levels.iter_mut().filter(|(other, _)| name == ROOT || covers(name, other));
        let names = covered.map(|(other, own)| {
            *own = logger;
            other.clone()
        });
        let names = names.collect();
        if let Some(filter) = &loggers.filter {
            // It fails only once the subscriber is gone.
            let _ = filter.reload(loggers.targets());
        }
        names
    }

    /// Whether anything is ever logged under this name.
    pub fn has_effect(name: &str) -> bool {
        name == ROOT || OURS.iter().any(|ours| covers(ours, name))
    }

    fn targets(&self) -> Targets {
        let ours = self.levels.iter().filter(|(name, _)| *name != ROOT && Self::has_effect(name));
        ours.map(|(name, logger)| (name.replace('.', "::"), logger.level)).collect()
    }
}

fn covers(name: &str, other: &str) -> bool {
    other.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn no_name_lets_another_crate_into_the_log() {
        let logger = |level| Logger { level, modified_at_millis: None };
        let verbose =
            ["root", "tokio_postgres", "", "rowferry.source"].map(|it| (it, LevelFilter::TRACE));
        let levels = verbose.into_iter().chain([("rowferry", LevelFilter::INFO)]);
        let levels = levels.map(|(name, level)| (name.to_owned(), logger(level))).collect();
        let targets = Loggers { levels, filter: None }.targets();
        assert!(targets.would_enable("rowferry::source::driver", &Level::TRACE));
        assert!(!targets.would_enable("rowferry::kafka", &Level::DEBUG));
        assert!(!targets.would_enable("tokio_postgres::query", &Level::ERROR));
    }
}
