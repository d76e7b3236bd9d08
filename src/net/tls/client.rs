//! Makes a TLS session from what the client trusts and the certificate that it presents.

use std::net::IpAddr;
use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::ssl::{ConnectConfiguration, SslConnector, SslMethod, SslVerifyMode, SslVersion};

use crate::model::Halt;
use crate::net::Keystores;

/// Whether a connection to `host` stays on this machine, and so needs no TLS.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

pub(crate) fn bad_keystore(cause: String) -> Halt {
    Halt::bad_config(cause, "correct that setting or its file, then start again")
}

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verifies {
    Nothing,
    Authority,
    /// The host name, and the authority too.
    Host,
}

#[derive(Clone, Debug)]
pub(crate) struct TlsClient {
    pub keystores: Keystores,
    pub verifies: Verifies,
}

impl TlsClient {
    /// The configuration for one connection.
    pub fn session(&self) -> Result<ConnectConfiguration, ErrorStack> {
        let mut session = shared_connector()?.configure()?;
        session.set_verify_hostname(self.verifies == Verifies::Host);
        if self.verifies == Verifies::Nothing {
            session.set_verify(SslVerifyMode::NONE);
        }
        self.keystores.install_in_session(&mut session)?;
        Ok(session)
    }
}

/// Making one reads all of the system's authorities, which is too slow for every connection.
fn shared_connector() -> Result<&'static SslConnector, ErrorStack> {
    static CONNECTOR: OnceLock<Result<SslConnector, ErrorStack>> = OnceLock::new();
    let build = || {
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        connector.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        Ok(connector.build())
    };
    CONNECTOR.get_or_init(build).as_ref().map_err(Clone::clone)
}
