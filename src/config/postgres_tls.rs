//! The TLS settings of PostgreSQL's JDBC driver.

use std::path::PathBuf;

use super::reader::Reader;
use super::setting::choices;
use super::{Secret, declared};
use crate::model::Halt;
use crate::net::{Identity, Keystores, TlsClient, Trust, Verifies, bad_keystore};

choices! {
    pub(crate) enum SslMode {
        Disable = "disable",
        Allow = "allow",
        Prefer = "prefer",
        Require = "require",
        VerifyCa = "verify-ca",
        VerifyFull = "verify-full",
    }
    pub(crate) enum ChannelBindingMode {
        Disable = "disable",
        Prefer = "prefer",
        Require = "require",
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PostgresTls {
    pub mode: SslMode,
    pub channel_binding: ChannelBindingMode,
    authorities: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    password: Option<Secret>,
}

impl PostgresTls {
    pub(in crate::config) fn read(reader: &mut Reader) -> Self {
        let tls = Self {
            mode: reader.choice(declared::SSLMODE),
            channel_binding: reader.choice(declared::CHANNEL_BINDING),
            authorities: reader.optional(declared::SSL_ROOT_CERT).map(PathBuf::from),
            certificate: reader.optional(declared::SSL_CERT).map(PathBuf::from),
            key: reader.optional(declared::SSL_KEY).map(PathBuf::from),
            password: reader.secret(declared::SSL_PASSWORD),
        };
        match (tls.verifies(), &tls.authorities) {
            // Anyone can get a certificate from one of the system's authorities.
            (Verifies::Authority, None) => {
                reader.reject(declared::SSL_ROOT_CERT, "is required by database.sslmode=verify-ca");
            }
            (Verifies::Nothing, Some(_)) => reader.warnings.push(
                "database.sslrootcert is set, but the server's certificate is checked only under \
                 database.sslmode=verify-ca or verify-full"
                    .into(),
            ),
            _ => {}
        }
        if tls.certificate.is_some() && tls.key.is_none() {
            reader.reject(declared::SSL_KEY, "is required with database.sslcert");
        }
        if tls.channel_binding == ChannelBindingMode::Require && !tls.is_required() {
            let fault = "can be require only if database.sslmode is require or stricter";
            reader.reject(declared::CHANNEL_BINDING, fault);
        }
        tls
    }

    pub fn is_required(&self) -> bool {
        matches!(self.mode, SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull)
    }

    fn verifies(&self) -> Verifies {
        match self.mode {
            SslMode::VerifyFull => Verifies::Host,
            SslMode::VerifyCa => Verifies::Authority,
            _ => Verifies::Nothing,
        }
    }

    /// Reads the files.
    pub fn load(&self) -> Result<TlsClient, Halt> {
        let verifies = self.verifies();
        let authorities = self.authorities.as_ref().filter(|_| verifies != Verifies::Nothing);
        let trust = authorities.map(|path| Trust::load(path, None)).transpose();
        let password = self.password.as_ref().map(Secret::expose);
        let identity = self.key.as_ref().map(|key| match &self.certificate {
            Some(certificate) => Identity::load_parts(certificate, key, password),
            None => Identity::load(key, password, None),
        });
        let of = |name| move |problem| bad_keystore(format!("{name} {problem}"));
        let keystores = Keystores {
            trust: trust.map_err(of("database.sslrootcert"))?,
            identity: identity.transpose().map_err(of("database.sslkey"))?,
        };
        Ok(TlsClient { keystores, verifies })
    }
}
