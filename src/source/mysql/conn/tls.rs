//! TLS under Debezium's `database.ssl.*`, alike for queries and for the stream.

use std::fmt;
use std::path::PathBuf;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslConnector, SslMethod, SslVerifyMode};

use super::target::Target;
use crate::config::{MysqlSslMode, MysqlTls, Secret};
use crate::model::{Fault, Halt, HaltCode};
use crate::net::{Identity, TlsRefusal, Trust};

pub(crate) struct Tls {
    pub mode: MysqlSslMode,
    trust: Option<Trust>,
    identity: Option<Identity>,
    /// Clones share one TLS context, which takes longer to set up than a chunk takes to read.
    pub query_options: OptsBuilder,
}

impl Tls {
    pub fn load(settings: &MysqlTls) -> Result<Self, Halt> {
        let unusable = |name: &'static str| {
            move |problem: String| {
                let remedy = format!("correct {name} and {name}.password");
                Halt::new(HaltCode::BadConfig, format!("{name} {problem}"), remedy)
            }
        };
        let used = |path: &Option<PathBuf>| {
            path.clone().filter(|_| settings.mode != MysqlSslMode::Disabled)
        };
        let password = settings.truststore_password.as_ref().map(Secret::expose);
        let trust = used(&settings.truststore).map(|path| Trust::load(&path, password));
        let trust = trust.transpose().map_err(unusable("database.ssl.truststore"))?;
        let password = settings.keystore_password.as_ref().map(Secret::expose);
        let identity = used(&settings.keystore).map(|path| Identity::load(&path, password, None));
        let identity = identity.transpose().map_err(unusable("database.ssl.keystore"))?;
        let pkcs12 = identity.as_ref().map(Identity::pkcs12).transpose();
        let pkcs12 = pkcs12.map_err(|error| format!("cannot be used: {error}"));
        let pkcs12 = pkcs12.map_err(unusable("database.ssl.keystore"))?;
        let tls =
            Self { mode: settings.mode, trust, identity, query_options: OptsBuilder::default() };
        Ok(Self { query_options: OptsBuilder::default().ssl_opts(tls.for_queries(pkcs12)), ..tls })
    }

    /// `pkcs12` is the identity again, as the query client takes it.
    fn for_queries(&self, pkcs12: Option<Vec<u8>>) -> Option<SslOpts> {
        let roots = self.trust.iter().map(|trust| trust.pem().as_bytes().to_vec().into());
        let options = SslOpts::default()
            .with_root_certs(roots.collect())
            .with_disable_built_in_roots(self.trust.is_some())
            .with_client_identity(pkcs12.map(|der| ClientIdentity::new(der.into())))
            .with_danger_accept_invalid_certs(!self.verifies_chain())
            .with_danger_skip_domain_validation(self.mode != MysqlSslMode::VerifyIdentity);
        (self.mode != MysqlSslMode::Disabled).then_some(options)
    }

    pub fn stream_session(&self, host: &str) -> Result<Ssl, ErrorStack> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        self.trust.iter().try_for_each(|trust| trust.install(&mut builder))?;
        self.identity.iter().try_for_each(|identity| identity.install(&mut builder))?;
        if !self.verifies_chain() {
            builder.set_verify(SslVerifyMode::NONE);
        }
        let verifies_host = self.mode == MysqlSslMode::VerifyIdentity;
        builder.build().configure()?.verify_hostname(verifies_host).into_ssl(host)
    }

    fn verifies_chain(&self) -> bool {
        matches!(self.mode, MysqlSslMode::VerifyCa | MysqlSslMode::VerifyIdentity)
    }
}

impl Target {
    pub(crate) fn lacks_tls(&self) -> Fault {
        let cause = format!("{self} does not offer TLS, which database.ssl.mode demands");
        let remedy = "give the server a certificate, or set database.ssl.mode=preferred";
        Halt::new(HaltCode::BadConfig, cause, remedy).into()
    }

    /// A broken connection, unless one side has refused the other's certificate. The query client
    /// gives OpenSSL's error only as text.
    pub(crate) fn io_fault(&self, error: &dyn fmt::Display) -> Fault {
        let text = error.to_string();
        // OpenSSL's reason comes last, and the query client puts it in brackets.
        let plain = match text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")) {
            Some((error, reason)) => format!("{error}: {reason}"),
            None => text.clone(),
        };
        let (trust, identity) = ("database.ssl.truststore", "database.ssl.keystore");
        match TlsRefusal::of(&plain) {
            // The server has offered TLS on this port, so these are stray bytes, as a KILL can leave.
            Some(TlsRefusal::NotTls) | None => self.unreachable(text),
            Some(refusal) => refusal.halt(&self.to_string(), trust, identity).into(),
        }
    }
}
