//! Fuzzes the readers of JKS and PEM stores. PKCS12 and encrypted PEM are read by OpenSSL.

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey};
use openssl::x509::X509;

use super::jks::{self, WHITENER, sha1, utf16};
use super::{Identity, Trust, contents};
use crate::model::fuzz::CANARY;

/// A JKS store comes without its final digest, which is added here.
pub(crate) fn read(bytes: &[u8]) -> Option<()> {
    let is_encrypted = |text: &str| text.contains("ENCRYPTED") || text.contains("Proc-Type");
    let store = if bytes.starts_with(jks::MAGIC) {
        [bytes, &sha1(&[&utf16(CANARY), WHITENER, bytes])].concat()
    } else if bytes.starts_with(b"-") && !is_encrypted(&String::from_utf8_lossy(bytes)) {
        bytes.to_vec()
    } else {
        return None;
    };
    let refused = |error: String| assert!(!error.contains(CANARY));
    let trust = contents::trusted(&store, Some(CANARY)).and_then(Trust::new).map_err(refused);
    let keyed = contents::keyed(&store, Some(CANARY), None);
    let identity = keyed.and_then(|(key, chain)| Identity::new(key, chain)).map_err(refused);
    trust.ok().zip(identity.ok()).map(drop)
}

pub(crate) fn seeds() -> [Vec<u8>; 2] {
    stores().unwrap()
}

fn stores() -> Result<[Vec<u8>; 2], ErrorStack> {
    // Its signatures have no randomness.
    let key = PKey::private_key_from_raw_bytes(&[7; 32], Id::ED25519)?;
    let mut certificate = X509::builder()?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(Asn1Time::from_unix(0)?.as_ref())?;
    certificate.set_not_after(Asn1Time::from_unix(1)?.as_ref())?;
    certificate.sign(&key, MessageDigest::null())?;
    let certificate = certificate.build();

    let (password, plain, salt) = (utf16(CANARY), key.private_key_to_pkcs8()?, [1; 20]);
    let masks = std::iter::successors(Some(salt), |last| Some(sha1(&[&password, last]))).skip(1);
    let encrypted: Vec<_> =
        plain.iter().zip(masks.flatten()).map(|(byte, mask)| byte ^ mask).collect();
    let der = |tag, value: &[u8]| [&[tag, 0x81, value.len() as u8], value].concat();
    let data = der(4, &[&salt[..], &encrypted, &sha1(&[&password, &plain])].concat());
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let head = |kind| [&[0, 0, 0, kind, 0, 1, b'a'][..], &[0; 8]].concat();
    let stored = [&b"\0\x05X.509"[..], &sized(&certificate.to_der()?)].concat();
    let protected = sized(&der(0x30, &[&[0x30, 0][..], &data].concat()));
    let jks = [
        jks::MAGIC,
        &[0, 0, 0, 2, 0, 0, 0, 2],
        &head(1),
        &protected,
        &[0, 0, 0, 1],
        &stored,
        &head(2),
        &stored,
    ];
    Ok([jks.concat(), [key.private_key_to_pem_pkcs8()?, certificate.to_pem()?].concat()])
}
