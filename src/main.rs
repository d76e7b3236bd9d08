//! The `rowferry` command.

/// librdkafka allocates each record on one thread and frees it on another, which glibc does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed memory goes back to the system after this. The default of a second holds a fifth more.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    rowferry::run_command_line()
}
