//! What `database.sslmode` means, for query and replication connections alike.

use std::error::Error;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;

use openssl::ssl::ConnectConfiguration;
use postgres_openssl::{TlsConnector, TlsStream};
use tokio_postgres::tls::TlsConnect;

use super::query_socket::QuerySocket;
use super::target::Target;
use crate::config::{ChannelBindingMode, SslMode};
use crate::model::{Fault, Finding, Halt, HaltCode, Subject};
use crate::net::{TlsRefusal, is_loopback};

/// How one attempt to connect goes about TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encryption {
    Off,
    IfOffered,
    Required,
}

impl Encryption {
    /// The first attempt, and the one to make if that is turned away.
    pub fn attempts(mode: SslMode) -> (Self, Option<Self>) {
        match mode {
            SslMode::Disable => (Self::Off, None),
            SslMode::Allow => (Self::Off, Some(Self::IfOffered)),
            SslMode::Prefer => (Self::IfOffered, Some(Self::Off)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Self::Required, None),
        }
    }
}

/// Why an attempt failed.
pub(crate) enum Failure {
    /// By `pg_hba.conf` or in the handshake, where an attempt of the other kind may be let in.
    Rejected(Fault),
    Other(Fault),
}

impl Failure {
    /// For an error that the server sent.
    pub fn answered(code: &str, fault: Fault) -> Self {
        if code == "28000" { Self::Rejected(fault) } else { Self::Other(fault) }
    }

    /// Of this failure and that of the next attempt, the one that says more.
    pub fn or(self, next: Self) -> Fault {
        match next {
            Self::Rejected(_) => self.into(),
            Self::Other(fault) => fault,
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Other(fault)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let (Failure::Rejected(fault) | Failure::Other(fault)) = failure;
        fault
    }
}

impl Target {
    pub fn tls_session(&self) -> Result<ConnectConfiguration, Halt> {
        self.config.tls.load()?.session().map_err(|error| {
            let cause = format!("TLS cannot be set up for {self}: {error}");
            Halt::bad_config(cause, "check database.sslcert and database.sslkey")
        })
    }

    /// For an error of the socket, or of TLS, before the login has ended.
    pub fn broken_login(&self, error: impl Display) -> Failure {
        let (error, server) = (error.to_string(), self.to_string());
        match TlsRefusal::of(&error) {
            Some(refusal) => {
                let identity = "database.sslcert and database.sslkey";
                Failure::Rejected(refusal.halt(&server, "database.sslrootcert", identity).into())
            }
            None => self.unreachable(error).into(),
        }
    }

    pub fn offers_no_tls(&self) -> Fault {
        let cause = format!("{self} does not offer TLS, which database.sslmode demands");
        let remedy = "give the server a certificate and ssl=on, or lower database.sslmode";
        Halt::new(HaltCode::SourceSettings, cause, remedy).into()
    }

    pub fn binds_no_channel(&self) -> Fault {
        let cause = format!("{self} did not bind the login to the TLS channel");
        let remedy = "give this user scram-sha-256 in pg_hba.conf, and connect with no proxy that \
                      ends TLS, or lower database.channelBinding";
        Halt::new(HaltCode::AuthFailed, cause, remedy).into()
    }

    /// Classifies an error of `tokio-postgres` in connecting.
    pub fn login_failure(&self, error: &tokio_postgres::Error) -> Failure {
        if let Some(answer) = error.as_db_error() {
            return Failure::answered(answer.code().code(), self.query_fault(error));
        }
        let Some(cause) = error.source() else { return self.unreachable(error).into() };
        if let Some(halt) = cause.downcast_ref::<Halt>() {
            return Fault::Halt(halt.clone()).into();
        }
        match cause.to_string().as_str() {
            "password missing" => self.no_password().into(),
            "server does not support TLS" => self.offers_no_tls().into(),
            "server did not use channel binding" => self.binds_no_channel().into(),
            other => self.broken_login(other),
        }
    }
}

/// Sets TLS up only once the server has agreed to it, so that a plain server costs nothing.
pub(crate) struct Handshake(pub Arc<Target>);

impl TlsConnect<QuerySocket> for Handshake {
    type Stream = TlsStream<QuerySocket>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Stream, Self::Error>> + Send>>;

    fn connect(self, socket: QuerySocket) -> Self::Future {
        Box::pin(async move {
            let connector = TlsConnector::new(self.0.tls_session()?, &self.0.host.name);
            connector.connect(socket).await
        })
    }
}

/// `version` is that of TLS, and `is_local` tells of the client, as the server sees them. A service's
/// proxy can stand between.
pub(crate) fn finding(target: &Target, version: Option<&str>, is_local: bool) -> Finding {
    let (tls, is_managed) = (&target.config.tls, target.service().name().is_some());
    let is_local = if is_managed { is_loopback(&target.host.name) } else { is_local };
    let is_bound = tls.channel_binding == ChannelBindingMode::Require;
    let (is_proven, proof) = match tls.mode {
        SslMode::VerifyFull => (true, "and its certificate and host name are verified"),
        SslMode::VerifyCa => (true, "and its certificate is verified, though not its host"),
        _ if is_bound => (true, "and the login is bound to it"),
        _ => (false, "but its certificate is not verified"),
    };
    let state = match version {
        Some(version) => format!("is encrypted with {version}, {proof}"),
        None if tls.is_required() => format!("is encrypted as far as a proxy, {proof}"),
        None if is_managed && tls.mode != SslMode::Disable => {
            "may be encrypted as far as a proxy, which is unknown".to_owned()
        }
        None => "is not encrypted".to_owned(),
    };
    let detail = format!("the connection to the database {state}");
    let remedy = "set database.sslmode=verify-full and database.sslrootcert";
    match (is_proven, is_local) {
        (true, _) => Finding::pass(Subject::Tls, detail),
        (false, true) => Finding::pass(Subject::Tls, format!("{detail}; it is local")),
        (false, false) => Finding::warn(Subject::Tls, detail, remedy),
    }
}
