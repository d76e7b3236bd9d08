//! The `rowferry` command.

use std::ffi::c_long;

use mimalloc::sys;

/// librdkafka allocates each record on one thread and frees it on another, which glibc does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each option's usual value, and its thrifty one.
const ALLOCATOR_OPTIONS: [(sys::mi_option_t, c_long, c_long); 3] = [
    // Freed memory goes back to the system after so many milliseconds. The default of a second
    // holds a fifth more.
    (sys::mi_option_purge_delay, 10, 0),
    // How seldom a thread takes back what others have freed, and how many full pages it keeps.
    (sys::mi_option_generic_collect, 10_000, 1000),
    (sys::mi_option_page_full_retain, 2, 0),
];

fn set_thrifty(is_thrifty: bool) {
    for (option, usual, thrifty) in ALLOCATOR_OPTIONS {
        mimalloc::option_set(option, if is_thrifty { thrifty } else { usual });
    }
}

fn main() -> std::process::ExitCode {
    set_thrifty(false);
    rowferry::run_command_line(set_thrifty, || mimalloc::collect(false))
}
