//! The open sockets of several clients, so that those to one broker can be shut from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::Mutex;

use crate::runtime::lock;

/// The `host:port` that each was opened to.
#[derive(Default)]
pub(crate) struct Sockets(Mutex<BTreeMap<c_int, String>>);

impl Sockets {
    pub(super) fn opened(&self, socket: c_int, address: &str) {
        lock(&self.0).insert(socket, address.replace(['[', ']'], ""));
    }

    /// Must be called before the socket is closed, as its number is then given out again.
    pub(super) fn closing(&self, socket: c_int) {
        lock(&self.0).remove(&socket);
    }

    /// Shuts those to any other address, and gives their addresses. librdkafka sees them drop.
    pub fn shut_all_but(&self, addresses: &[String]) -> BTreeSet<String> {
        let mut shut = BTreeSet::new();
        lock(&self.0).retain(|&socket, address| {
            let is_kept = addresses.contains(address);
            if !is_kept {
                // SAFETY: the socket stays open while we hold the lock, and this does not close it.
                unsafe { libc::shutdown(socket, libc::SHUT_RDWR) };
                shut.insert(address.clone());
            }
            is_kept
        });
        shut
    }
}
