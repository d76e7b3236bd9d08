//! Decrypting a key or a store with its password, and what to say when that gives no key.

use std::sync::OnceLock;

use openssl::provider::Provider;

static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();

pub(super) const NO_KEY: &str = "holds no private key: give a store with a key and its certificate";

pub(super) fn locked(what: &str, password: Option<&str>) -> String {
    let or_else = match LEGACY.get() {
        Some(None) => ", or install OpenSSL's legacy module if its cipher is RC2 or DES",
        _ => "",
    };
    match password {
        Some(_) => format!("{what} that the password does not open: correct it{or_else}"),
        None => format!("{what} that needs a password: set it"),
    }
}

/// A password callback. Without one, OpenSSL would ask on the terminal.
pub(super) fn give(
    password: Option<&str>,
) -> impl FnOnce(&mut [u8]) -> Result<usize, openssl::error::ErrorStack> {
    move |buffer| {
        let password = password.unwrap_or_default().as_bytes();
        let length = password.len().min(buffer.len());
        buffer[..length].copy_from_slice(&password[..length]);
        Ok(length)
    }
}

/// Java 8 and OpenSSL 1 encrypt with RC2 and DES, which OpenSSL 3 keeps in a module of its own.
/// Loading it adds no cipher suite to those that TLS offers.
pub(super) fn with_old_ciphers<T>(open: impl Fn() -> Option<T>) -> Option<T> {
    open().or_else(|| {
        LEGACY.get_or_init(|| Provider::try_load(None, "legacy", true).ok()).as_ref()?;
        open()
    })
}
