//! The `rowferry` command.

/// librdkafka allocates each record on one thread and frees it on another, which glibc does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rowferry::run_command_line()
}
