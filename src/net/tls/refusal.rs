//! Classifies TLS handshake errors: a refusal halts, and a connection that was cut off is retried.
//!
//! It goes by OpenSSL's text, which is all that librdkafka and the database clients pass on.

use crate::model::{Halt, HaltCode};

const CERTIFICATE_ALERTS: &[&str] = &[
    "access denied",
    "bad certificate",
    "certificate expired",
    "certificate required",
    "certificate revoked",
    "certificate unknown",
    "decrypt error",
    "unknown ca",
    "unsupported certificate",
];
const NO_AGREEMENT: &[&str] =
    &["handshake failure", "insufficient security", "protocol version", "unsupported protocol"];
const NOT_TLS: &[&str] = &["packet length too long", "wrong version number"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TlsRefusal<'a> {
    WrongHost,
    Untrusted(&'a str),
    OursRefused(&'static str),
    NoAgreement(&'static str),
    NotTls,
}

impl<'a> TlsRefusal<'a> {
    /// `error` ends with `: ` and the reason, if a certificate failed verification.
    pub fn of(error: &'a str) -> Option<Self> {
        let said = |phrases: &[&'static str]| phrases.iter().copied().find(|it| error.contains(it));
        if error.contains("certificate verify failed") {
            return Some(match error.rsplit(": ").next().unwrap_or(error) {
                "hostname mismatch" | "IP address mismatch" => Self::WrongHost,
                reason => Self::Untrusted(reason),
            });
        }
        if !error.contains("SSL routines") {
            return None;
        }
        (said(CERTIFICATE_ALERTS).map(Self::OursRefused))
            .or(said(NO_AGREEMENT).map(Self::NoAgreement))
            .or(said(NOT_TLS).map(|_| Self::NotTls))
    }

    /// `trust` and `identity` are the names of the trust store's and the key store's settings.
    pub fn halt(&self, server: &str, trust: &str, identity: &str) -> Halt {
        let (cause, remedy) = match self {
            Self::WrongHost => (
                format!("the certificate of {server} was issued for another host"),
                "connect by a name that the certificate lists, or have one issued for this name"
                    .to_owned(),
            ),
            Self::Untrusted(reason) if reason.contains("expired") || reason.contains("not yet") => {
                (
                    format!("the certificate of {server} is out of date ({reason})"),
                    "renew it, or correct this machine's clock".to_owned(),
                )
            }
            Self::Untrusted(reason) => (
                format!("the certificate of {server} is not trusted ({reason})"),
                format!("put the root certificate of the authority that issued it in {trust}"),
            ),
            Self::OursRefused(alert) => (
                format!("{server} wants a client certificate that it trusts ({alert})"),
                format!("give it a current one, from an authority that it trusts, in {identity}"),
            ),
            Self::NoAgreement(reason) => (
                format!("{server} refused the TLS handshake ({reason})"),
                format!(
                    "if it wants a client certificate, set {identity}; else let it speak TLS 1.2 \
                     or 1.3"
                ),
            ),
            Self::NotTls => {
                let cause = format!("{server} does not speak TLS");
                return Halt::bad_config(cause, "use its port for TLS");
            }
        };
        Halt::new(HaltCode::AuthFailed, cause, remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_was_cut_off_is_no_refusal() {
        for error in [
            "error:0A000126:SSL routines:ssl3_read_n:unexpected eof while reading:rec_layer_s3.c",
            "error:0A000438:SSL routines:ssl3_read_bytes:tlsv1 alert internal error: self-signed \
             certificate",
            "SSL handshake failed: Disconnected: connection reset by peer",
            "access denied",
        ] {
            assert_eq!(TlsRefusal::of(error), None, "{error}");
        }
    }
}
