//! The limit on the process's file descriptors.

use crate::model::Fault;

/// What a connector's start opens, and as much again for those that are running.
const FREE_MIN: u64 = 64;

/// Fails unless there is room for one more connector. Where the system does not tell, there is.
pub(crate) fn check_open_files() -> Result<(), Fault> {
    let Ok((limit, _)) = rlimit::Resource::NOFILE.get() else { return Ok(()) };
    let open = match std::fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries.count() as u64,
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => limit,
        Err(_) => return Ok(()),
    };
    match limit.saturating_sub(open) {
        FREE_MIN.. => Ok(()),
        free => Err(Fault::few_files_left(free, limit)),
    }
}
