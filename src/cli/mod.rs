//! The command line. Results go to stdout; logs, progress and the reason for failing to stderr.

mod arguments;
mod console;
mod failure;
mod options;
mod progress;
mod remote;
mod shutdown;
mod subcommands;
mod target;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::commands::Command::{Check, Status};
use crate::model::Halt;
use crate::runtime::allocator::{self, Allocator};
use arguments::{Arguments, Command};
use console::Console;
use failure::Failure;
use subcommands::{import, lifecycle, preview, requests, restart, run, topics, worker};

const EXIT_FOUND: u8 = 1;
const EXIT_CONFIGURATION: u8 = 2;
const EXIT_HALTED: u8 = 3;

/// All of the `rowferry` binary. It is not part of the library's API.
pub fn run_command_line(set_thrifty: fn(bool), collect: fn()) -> ExitCode {
    allocator::register(Allocator { set_thrifty, collect });
    let arguments = Arguments::parse();
    let console = Console::install(arguments.log_format, arguments.log);
    // Each connector takes a dozen descriptors or more, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("the limit on open files cannot be raised: {error}");
    }
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match &arguments.command {
            Command::Run(arguments) => run::run(arguments, &console),
            Command::Worker(arguments) => worker::worker(arguments),
            Command::Check(options) => options.run(Check, &console),
            Command::Preview(arguments) => preview::preview(arguments, &console),
            Command::Status(options) => options.run(Status, &console),
            Command::Reset(options) => lifecycle::reset(options, &console),
            Command::Retire(arguments) => lifecycle::retire(arguments, &console),
            Command::Import(arguments) => import::import(arguments),
            Command::Completions { shell } => {
                completions(*shell);
                Ok(())
            }
            Command::Backfill(arguments) => requests::backfill(arguments, &console),
            Command::Heal(arguments) => requests::heal(arguments, &console),
            Command::Accept(arguments) => requests::accept(arguments, &console),
            Command::Restart(arguments) => restart::restart(arguments, &console),
            Command::Tail(arguments) => topics::tail(arguments, &console),
            Command::Replay(arguments) => topics::replay(arguments, &console),
            Command::Verify(arguments) => topics::verify(arguments, &console),
        }));
    let outcome = outcome.unwrap_or_else(|_| Err(Halt::internal("rowferry panicked").into()));
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    if matches!(failure, Failure::Found) {
        return EXIT_FOUND.into();
    }
    console.report(&failure);
    if failure.code().is_configuration() { EXIT_CONFIGURATION.into() } else { EXIT_HALTED.into() }
}

fn completions(shell: clap_complete::Shell) {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rowferry", &mut script);
    let _ = std::io::Write::write_all(&mut std::io::stdout(), &script);
}
