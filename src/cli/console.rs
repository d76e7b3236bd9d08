//! Output: results on stdout, and logs on stderr, with progress bars beneath them on a terminal.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use indicatif::MultiProgress;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::layer::SubscriberExt;

use super::failure::Failure;
use crate::config::conceal;
use crate::runtime::Loggers;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    Plain,
    Json,
}

pub(super) struct Console {
    format: LogFormat,
    /// `None` unless a person is watching.
    pub bars: Option<MultiProgress>,
}

impl Console {
    /// Takes over logging and the reporting of panics.
    pub fn install(format: LogFormat, level: LogLevel) -> Self {
        let watched = format == LogFormat::Plain
            && io::stderr().is_terminal()
            && env::var_os("TERM").is_some_and(|terminal| terminal != "dumb");
        let bars = watched.then(MultiProgress::new);
        let writer = LogWriter(bars.clone());
        let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
        let colours = watched && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let lines = lines.with_ansi(colours).log_internal_errors(false);
        let lines = match format {
            LogFormat::Plain => lines.with_target(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        let level = match level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Trace => Level::TRACE,
        };
        let subscriber =
            tracing_subscriber::registry().with(Loggers::install(level.into())).with(lines);
        tracing::subscriber::set_global_default(subscriber).expect("logging is set up only once");
        // A panic's message can quote a row.
        std::panic::set_hook(Box::new(|panic| match panic.location() {
            Some(location) => tracing::error!("panic at {location}"),
            None => tracing::error!("panic"),
        }));
        Self { format, bars }
    }

    /// Stdout, for results that are written while bars are shown. It must be given whole lines.
    pub fn results(&self) -> impl Write + use<> {
        ResultWriter(self.bars.clone().filter(|_| io::stdout().is_terminal()))
    }

    pub fn report(&self, failure: &Failure) {
        match self.format {
            LogFormat::Plain => {
                drop(writeln!(io::stderr(), "error: {}", conceal(&failure.to_string())))
            }
            LogFormat::Json => tracing::error!(code = failure.code().as_str(), "{failure}"),
        }
    }
}

/// Is given one whole log line at a time, and lifts the bars while it writes it.
#[derive(Clone)]
struct LogWriter(Option<MultiProgress>);

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let write = || io::stderr().write_all(conceal(&text).as_bytes()).map(|()| line.len());
        self.0.as_ref().map_or_else(write, |bars| bars.suspend(write))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lifts the bars while it writes to the terminal that they are on.
struct ResultWriter(Option<MultiProgress>);

impl Write for ResultWriter {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let write = || io::stdout().write_all(lines).map(|()| lines.len());
        self.0.as_ref().map_or_else(write, |bars| bars.suspend(write))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Blanks control characters, which a table's name can hold. A write error is ignored, so that a
/// closed pipe does not change the exit code.
pub(super) fn print_lines(console: &Console, lines: impl IntoIterator<Item = String>) {
    let blanked = |line: String| line.replace(|c: char| c.is_ascii_control(), " ") + "\n";
    let _ =
        console.results().write_all(String::from_iter(lines.into_iter().map(blanked)).as_bytes());
}
