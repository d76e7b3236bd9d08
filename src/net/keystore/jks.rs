//! Java's own key store format, which OpenSSL does not read.

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use sha1::{Digest, Sha1};

use super::unlock::{NO_KEY, locked};

pub(super) const MAGIC: &[u8] = &[0xFE, 0xED, 0xFE, 0xED];

const DIGEST_BYTES: usize = 20;
/// Hashed between the password and the content, to make the digest that ends the file.
pub(super) const WHITENER: &[u8] = b"Mighty Aphrodite";
const KEY_ENTRY: u32 = 1;
const CERTIFICATE_ENTRY: u32 = 2;
const DAMAGED: &str = "is a damaged JKS store: copy it again, as a binary file";

pub(super) struct Jks<'a> {
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<X509>,
}

impl<'a> Jks<'a> {
    /// Without a password the digest goes unchecked, as in Java.
    pub fn open(bytes: &'a [u8], password: Option<&str>) -> Result<Self, String> {
        let (content, digest) = bytes.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
        let entries = Input(content).entries().ok_or(DAMAGED)?;
        if password.is_some_and(|given| sha1(&[&utf16(given), WHITENER, content]) != *digest) {
            return Err(locked("is a JKS store", password));
        }
        Ok(Self { entries })
    }

    /// Of a key's chain, Java trusts only the key's own certificate.
    pub fn trusted(self) -> Vec<X509> {
        self.entries.into_iter().filter_map(|entry| entry.chain.into_iter().next()).collect()
    }

    /// The first key.
    pub fn keyed(self, password: &str) -> Result<(PKey<Private>, Vec<X509>), String> {
        let mut keys = self.entries.into_iter();
        let (protected, chain) =
            keys.find_map(|entry| Some((entry.protected_key?, entry.chain))).ok_or(NO_KEY)?;
        let given = Some(password).filter(|password| !password.is_empty());
        let plain = decrypt(Input(protected).encrypted_data().ok_or(DAMAGED)?, password)
            .ok_or_else(|| locked("holds an encrypted key", given))?;
        Ok((PKey::private_key_from_pkcs8(&plain).map_err(|_| DAMAGED)?, chain))
    }
}

/// A salt, the key under a stream of chained digests, and a digest of the key.
fn decrypt(data: &[u8], password: &str) -> Option<Vec<u8>> {
    let password = utf16(password);
    let (salt, rest) = data.split_first_chunk::<DIGEST_BYTES>()?;
    let (encrypted, check) = rest.split_last_chunk::<DIGEST_BYTES>()?;
    let digests = std::iter::successors(Some(*salt), |last| Some(sha1(&[&password, last])));
    let stream = digests.skip(1).flatten();
    let plain: Vec<u8> = encrypted.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    (sha1(&[&password, &plain]) == *check).then_some(plain)
}

pub(super) fn sha1(parts: &[&[u8]]) -> [u8; DIGEST_BYTES] {
    parts.iter().fold(Sha1::new(), |digest, part| digest.chain_update(part)).finalize().into()
}

pub(super) fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn entries(&mut self) -> Option<Vec<Entry<'a>>> {
        self.take(MAGIC.len())?;
        let version = self.number(4)?;
        let count = self.number(4)?;
        let entries = (0..count).map(|_| self.entry(version)).collect();
        if self.0.is_empty() { entries } else { None }
    }

    fn entry(&mut self, version: u32) -> Option<Entry<'a>> {
        let kind = self.number(4)?;
        let (_alias, _created) = (self.sized(2)?, self.take(8)?);
        let (protected_key, certificates) = match kind {
            KEY_ENTRY => (Some(self.sized(4)?), self.number(4)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        let chain = (0..certificates).map(|_| self.certificate(version)).collect::<Option<_>>()?;
        Some(Entry { protected_key, chain })
    }

    fn certificate(&mut self, version: u32) -> Option<X509> {
        if version > 1 {
            let _type = self.sized(2)?;
        }
        X509::from_der(self.sized(4)?).ok()
    }

    /// The second of the two fields of a DER `EncryptedPrivateKeyInfo`.
    fn encrypted_data(&mut self) -> Option<&'a [u8]> {
        let mut fields = Input(self.der_value()?);
        let _algorithm = fields.der_value()?;
        fields.der_value()
    }

    fn der_value(&mut self) -> Option<&'a [u8]> {
        let _tag = self.take(1)?;
        match self.number(1)? as usize {
            short @ ..=0x7F => self.take(short),
            long @ 0x81..=0x84 => self.sized(long - 0x80),
            _ => None,
        }
    }

    /// Bytes that follow their length, which is `width` bytes wide.
    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length as usize)
    }

    fn number(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| (number << 8) | u32::from(byte)))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}
