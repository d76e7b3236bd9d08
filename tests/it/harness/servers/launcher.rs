//! Starts private servers through `scripts/launch.sh`, as `./dev` starts the shared ones.

use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/launch.sh");

/// One of the script's commands, which appends its output to `log` in the server's folder.
pub fn command(name: &str, folder: &Path) -> Command {
    let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
    let mut command = Command::new(SCRIPT);
    command.arg(name).arg(folder).stdout(log.try_clone().unwrap()).stderr(log);
    command
}

/// Picks below the range of outgoing ports, so that no client takes it while the server is down.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10000..20000))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
