//! Finds the keys and certificates in a file, whichever form it has.

use std::fs;
use std::path::Path;

use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::jks::{self, Jks};
use super::unlock::{NO_KEY, give, locked, with_old_ciphers};

const FILE_BYTES_MAX: u64 = 16 << 20;
const JCEKS_MAGIC: &[u8] = &[0xCE; 4];

pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    // The path is not shown: it may be a key that was put in the wrong setting.
    let unreadable = |why: &str| format!("names a file that cannot be read: {why}");
    // Reading a pipe or a device might never end.
    let metadata = fs::metadata(path).map_err(|error| unreadable(&error.to_string()))?;
    if !metadata.is_file() || metadata.len() > FILE_BYTES_MAX {
        return Err(unreadable("it is not a plain file of at most 16 MiB"));
    }
    fs::read(path).map_err(|error| unreadable(&error.to_string()))
}

enum Form {
    Pem(Vec<Block>),
    Pkcs12(Pkcs12),
    Jks,
    /// A lone certificate or key, or nothing that we know.
    Other,
}

fn form_of(bytes: &[u8]) -> Result<Form, String> {
    if bytes.starts_with(jks::MAGIC) {
        return Ok(Form::Jks);
    }
    if bytes.starts_with(JCEKS_MAGIC) {
        return Err("is a JCEKS store: convert it with `keytool -importkeystore -deststoretype \
                    PKCS12`"
            .to_owned());
    }
    if let Ok(store) = Pkcs12::from_der(bytes) {
        return Ok(Form::Pkcs12(store));
    }
    let blocks = pem_blocks(&String::from_utf8_lossy(bytes));
    Ok(if blocks.is_empty() { Form::Other } else { Form::Pem(blocks) })
}

pub(super) fn is_store(bytes: &[u8]) -> bool {
    matches!(form_of(bytes), Ok(Form::Pkcs12(_) | Form::Jks))
}

/// The certificates of a trust store.
pub(super) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<X509>, String> {
    match form_of(bytes)? {
        Form::Pem(blocks) => pem_certificates(&blocks),
        Form::Pkcs12(store) => Ok(pkcs12_certificates(open_pkcs12(&store, password)?)),
        Form::Jks => Ok(Jks::open(bytes, password)?.trusted()),
        Form::Other => X509::from_der(bytes).map(|only| vec![only]).map_err(|_| unknown()),
    }
}

/// The private key of a key store, and the certificates that come with it.
pub(super) fn keyed(
    bytes: &[u8],
    store_password: Option<&str>,
    key_password: Option<&str>,
) -> Result<(PKey<Private>, Vec<X509>), String> {
    let key_password = key_password.or(store_password);
    match form_of(bytes)? {
        Form::Pem(blocks) => Ok((pem_key(&blocks, key_password)?, pem_certificates(&blocks)?)),
        Form::Pkcs12(store) => {
            let mut opened = open_pkcs12(&store, store_password.or(key_password))?;
            Ok((opened.pkey.take().ok_or(NO_KEY)?, pkcs12_certificates(opened)))
        }
        Form::Jks => Jks::open(bytes, store_password)?.keyed(key_password.unwrap_or_default()),
        Form::Other => Err(unknown()),
    }
}

/// A private key by itself, which may be encrypted.
pub(super) fn key(bytes: &[u8], password: Option<&str>) -> Result<PKey<Private>, String> {
    if let Form::Pem(blocks) = form_of(bytes)? {
        return pem_key(&blocks, password);
    }
    let decrypt = || PKey::private_key_from_pkcs8_callback(bytes, give(password)).ok();
    PKey::private_key_from_der(bytes).ok().or_else(|| with_old_ciphers(decrypt)).ok_or_else(|| {
        "is not a private key in PEM or PKCS8 DER, or its password is wrong or missing".to_owned()
    })
}

fn unknown() -> String {
    "is not in PEM, PKCS12 or JKS form: check that it is the right file, and whole".to_owned()
}

fn open_pkcs12(store: &Pkcs12, password: Option<&str>) -> Result<ParsedPkcs12_2, String> {
    // Java ignores the password of a store that has none, as its own `cacerts` has not.
    let given = password.filter(|password| !password.contains('\0'));
    let open = || given.into_iter().chain([""]).find_map(|password| store.parse2(password).ok());
    with_old_ciphers(open).ok_or_else(|| locked("is a PKCS12 store", password))
}

fn pkcs12_certificates(opened: ParsedPkcs12_2) -> Vec<X509> {
    opened.cert.into_iter().chain(opened.ca.into_iter().flatten()).collect()
}

struct Block {
    label: String,
    pem: String,
}

/// Java reads PEM whose line breaks a properties file has removed; OpenSSL needs them back.
fn pem_blocks(text: &str) -> Vec<Block> {
    let block = |rest: &str| {
        let (label, rest) = rest.split_once("-----")?;
        let body = rest.split_once("-----END ").map_or("", |(body, _)| body);
        let lines = if body.contains("Proc-Type:") {
            body.trim().to_owned()
        } else {
            let letters: Vec<char> = body.chars().filter(|c| !c.is_whitespace()).collect();
            letters.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
        };
        let pem = format!("-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n");
        Some(Block { label: label.to_owned(), pem })
    };
    text.split("-----BEGIN ").skip(1).filter_map(block).collect()
}

fn pem_certificates(blocks: &[Block]) -> Result<Vec<X509>, String> {
    let certificates = blocks.iter().filter(|block| block.label == "CERTIFICATE");
    let parsed: Result<_, _> = certificates.map(|it| X509::from_pem(it.pem.as_bytes())).collect();
    parsed.map_err(|_| "holds a damaged PEM certificate: copy it again, whole".to_owned())
}

fn pem_key(blocks: &[Block], password: Option<&str>) -> Result<PKey<Private>, String> {
    let block = blocks.iter().find(|block| block.label.ends_with("PRIVATE KEY")).ok_or(NO_KEY)?;
    let open = || PKey::private_key_from_pem_callback(block.pem.as_bytes(), give(password)).ok();
    if block.label.starts_with("ENCRYPTED") || block.pem.contains("Proc-Type:") {
        with_old_ciphers(open).ok_or_else(|| locked("holds an encrypted key", password))
    } else {
        open().ok_or_else(|| "holds a damaged PEM key: copy it again, whole".to_owned())
    }
}
