//! Checks signatures as AWS's services do. A `scope` is `REGION/SERVICE`.

use std::collections::BTreeMap;

use openssl::{hash::MessageDigest, pkey::PKey, sha::sha256, sign::Signer};

use super::mock::Request;

/// The host and the query of a URL that has no scheme.
pub fn parts_of(url: &str) -> (&str, BTreeMap<&str, &str>) {
    let (host, query) = url.split_once("/?").unwrap();
    (host, query.split('&').filter_map(|it| it.split_once('=')).collect())
}

pub fn is_presigned(url: &str, scope: &str, secret: &str) -> bool {
    let (host, mut query) = parts_of(url);
    let given = query.remove("X-Amz-Signature").unwrap();
    query.remove("User-Agent");
    let pairs = Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={value}")));
    let request = format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", pairs.join("&"), digest(""));
    signature(&request, query["X-Amz-Date"], scope, secret) == given
}

pub fn is_signed(request: &Request, scope: &str, secret: &str) -> bool {
    let Request { method, path, headers, body } = request;
    let (_, rest) = headers["authorization"].split_once("SignedHeaders=").unwrap();
    let (names, given) = rest.split_once(", Signature=").unwrap();
    let lines = String::from_iter(names.split(';').map(|it| format!("{it}:{}\n", headers[it])));
    let request = format!("{method}\n{path}\n\n{lines}\n{names}\n{}", digest(body));
    signature(&request, &headers["x-amz-date"], scope, secret) == given
}

fn signature(request: &str, time: &str, scope: &str, secret: &str) -> String {
    let scope = format!("{}/{scope}/aws4_request", &time[..8]);
    let signed = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(request));
    let mac = |key: Vec<u8>, text: &str| {
        let key = PKey::hmac(&key).unwrap();
        let mut signer = Signer::new(MessageDigest::sha256(), &key).unwrap();
        signer.sign_oneshot_to_vec(text.as_bytes()).unwrap()
    };
    hex(&scope.split('/').chain([&*signed]).fold(format!("AWS4{secret}").into_bytes(), mac))
}

fn digest(text: &str) -> String {
    hex(&sha256(text.as_bytes()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
