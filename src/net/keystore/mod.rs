//! Key and trust stores, in the forms that Java's clients take: PEM, DER, PKCS12 and JKS.
//!
//! As in Java, the format is detected from the content, whatever `ssl.*.type` says.
//! An error continues a sentence that begins with the setting's name. It never quotes the file.

mod contents;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod jks;
mod unlock;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use openssl::error::ErrorStack;

use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslContextBuilder, SslRef};

use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};

const TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];

/// The trust store and the key store of one side of a TLS connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Keystores {
    /// `None` stands for the system's authorities.
    pub trust: Option<Trust>,
    pub identity: Option<Identity>,
}

impl Keystores {
    pub const SETTINGS: &[&str] = &[
        "ssl.key.password",
        "ssl.keystore.certificate.chain",
        "ssl.keystore.key",
        "ssl.keystore.location",
        "ssl.keystore.password",
        "ssl.keystore.type",
        "ssl.truststore.certificates",
        "ssl.truststore.location",
        "ssl.truststore.password",
        "ssl.truststore.type",
    ];

    /// Reads the `entries` that are in [`Self::SETTINGS`]. Messages put `prefix` before their names.
    pub fn from_java(prefix: &str, entries: &BTreeMap<String, String>) -> Result<Self, String> {
        let get =
            |name: &str| entries.get(name).map(String::as_str).filter(|it| !it.trim().is_empty());
        let of = |name: &'static str| move |problem: String| format!("{prefix}{name} {problem}");
        let both = |one: &str, other: &str| {
            format!("{prefix}{one} and {prefix}{other} are both set: keep one")
        };
        for name in ["ssl.keystore.type", "ssl.truststore.type"] {
            let known = |given: &str| TYPES.iter().any(|kind| kind.eq_ignore_ascii_case(given));
            if get(name).is_some_and(|given| !known(given.trim())) {
                return Err(of(name)(format!("must be one of {}", TYPES.join(", "))));
            }
        }

        let trust = match (get("ssl.truststore.location"), get("ssl.truststore.certificates")) {
            (None, None) => None,
            (Some(path), None) => Some(
                Trust::load(path.trim().as_ref(), get("ssl.truststore.password"))
                    .map_err(of("ssl.truststore.location"))?,
            ),
            (None, Some(text)) => Some(
                (contents::trusted(text.as_bytes(), None).and_then(Trust::new))
                    .map_err(of("ssl.truststore.certificates"))?,
            ),
            _ => return Err(both("ssl.truststore.location", "ssl.truststore.certificates")),
        };

        let (password, key_password) = (get("ssl.keystore.password"), get("ssl.key.password"));
        let (key, chain) = (get("ssl.keystore.key"), get("ssl.keystore.certificate.chain"));
        let identity = match (get("ssl.keystore.location"), key, chain) {
            (None, None, None) => None,
            (Some(path), None, None) => Some(
                Identity::load(path.trim().as_ref(), password, key_password)
                    .map_err(of("ssl.keystore.location"))?,
            ),
            (None, Some(key), Some(chain)) => Some(
                Identity::from_parts(chain.as_bytes(), key.as_bytes(), key_password)
                    .map_err(of("ssl.keystore.key"))?,
            ),
            (Some(_), Some(_), _) => return Err(both("ssl.keystore.location", "ssl.keystore.key")),
            _ => {
                return Err(format!(
                    "{prefix}ssl.keystore.key and {prefix}ssl.keystore.certificate.chain go \
                     together: set both, or neither"
                ));
            }
        };
        Ok(Self { trust, identity })
    }

    pub(super) fn install_in_session(&self, session: &mut SslRef) -> Result<(), ErrorStack> {
        if let Some(trust) = &self.trust {
            session.set_verify_cert_store(trust.store()?)?;
        }
        let Some(Identity { key, chain, .. }) = &self.identity else { return Ok(()) };
        session.set_certificate(&chain[0])?;
        session.set_private_key(key)?;
        chain[1..].iter().try_for_each(|issuer| session.add_chain_cert(issuer.clone()))
    }
}

/// A trust store: the certificates that a peer's chain must lead to.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Trust {
    certificates: Vec<X509>,
    pem: String,
}

impl Trust {
    pub fn load(path: &Path, password: Option<&str>) -> Result<Self, String> {
        Self::new(contents::trusted(&contents::read(path)?, password)?)
    }

    fn new(certificates: Vec<X509>) -> Result<Self, String> {
        if certificates.is_empty() {
            return Err("holds no certificate: add that of the authority to trust".to_owned());
        }
        Ok(Self { pem: pem_of(&certificates)?, certificates })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn certificates(&self) -> &[X509] {
        &self.certificates
    }

    /// Trusts these alone.
    pub fn install(&self, context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        context.set_cert_store(self.store()?);
        Ok(())
    }

    /// As in Java, each certificate will do, whether or not it is a root.
    fn store(&self) -> Result<X509Store, ErrorStack> {
        let mut store = X509StoreBuilder::new()?;
        store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        for certificate in &self.certificates {
            store.add_cert(certificate.clone())?;
        }
        Ok(store.build())
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trust({} certificates)", self.certificates.len())
    }
}

/// A private key, its certificate, and the certificates that lead from there towards a root.
#[derive(Clone)]
pub(crate) struct Identity {
    key: PKey<Private>,
    /// The key's own certificate is the first.
    chain: Vec<X509>,
    key_pem: String,
    chain_pem: String,
}

impl Identity {
    /// The key's password is the store's unless it is given.
    pub fn load(
        path: &Path,
        store_password: Option<&str>,
        key_password: Option<&str>,
    ) -> Result<Self, String> {
        let (key, certificates) =
            contents::keyed(&contents::read(path)?, store_password, key_password)?;
        Self::new(key, certificates)
    }

    /// If the key's file is a store with certificates of its own, the other file is not read.
    pub fn load_parts(
        certificates: &Path,
        key: &Path,
        password: Option<&str>,
    ) -> Result<Self, String> {
        let bytes = contents::read(key)?;
        if contents::is_store(&bytes) {
            return Self::load(key, password, None);
        }
        let certificates = contents::read(certificates).map_err(of_certificate)?;
        Self::from_parts(&certificates, &bytes, password)
    }

    /// Each part is PEM or DER.
    fn from_parts(certificates: &[u8], key: &[u8], password: Option<&str>) -> Result<Self, String> {
        let certificates = contents::trusted(certificates, None).map_err(of_certificate)?;
        Self::new(contents::key(key, password)?, certificates)
    }

    fn new(key: PKey<Private>, mut others: Vec<X509>) -> Result<Self, String> {
        let is_own = |other: &X509| other.public_key().is_ok_and(|public| public.public_eq(&key));
        let own = others.iter().position(is_own).ok_or(
            "has a private key without its certificate: give the certificate that was issued \
             for this key",
        )?;
        // A store may hold its certificates in any order, and unrelated ones among them.
        let mut chain = vec![others.remove(own)];
        while let Some(issuer) = others
            .iter()
            .position(|other| other.issued(&chain[chain.len() - 1]) == X509VerifyResult::OK)
        {
            chain.push(others.remove(issuer));
        }
        chain.dedup();
        let key_pem = key.private_key_to_pem_pkcs8().map_err(|_| "has a key that is unusable")?;
        let key_pem = String::from_utf8_lossy(&key_pem).into_owned();
        Ok(Self { chain_pem: pem_of(&chain)?, key_pem, key, chain })
    }

    pub fn chain_pem(&self) -> &str {
        &self.chain_pem
    }

    /// Unencrypted PKCS8.
    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    pub fn install(&self, context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        context.set_certificate(&self.chain[0])?;
        for issuer in &self.chain[1..] {
            context.add_extra_chain_cert(issuer.clone())?;
        }
        context.set_private_key(&self.key)
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain
    }
}

impl Eq for Identity {}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Identity(..)")
    }
}

fn of_certificate(problem: String) -> String {
    format!("is of no use, as the setting for its certificate {problem}")
}

fn pem_of(certificates: &[X509]) -> Result<String, String> {
    let blocks: Result<Vec<_>, _> = certificates.iter().map(|each| each.to_pem()).collect();
    let blocks = blocks.map_err(|_| "has a certificate that is unusable")?;
    Ok(String::from_utf8_lossy(&blocks.concat()).into_owned())
}
