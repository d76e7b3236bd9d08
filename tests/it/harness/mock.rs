//! An HTTP server on loopback, in the place of a service that cannot be had.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use openssl::ssl::{SslAcceptor, SslMethod};

use super::certificates::Certificate;

pub struct Request {
    pub method: String,
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// Gives the URL. `answer` gives a status and a body. The thread ends with the tests.
pub fn serve(
    certificate: Option<&Certificate>,
    mut answer: impl FnMut(&Request) -> (u16, String) + Send + 'static,
) -> String {
    let tls = certificate.map(|certificate| {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_certificate(&certificate.certificate).unwrap();
        tls.set_private_key(&certificate.key).unwrap();
        tls.build()
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // An error says only that the client has left.
            let _ = match &tls {
                Some(tls) => (tls.accept(client).map_err(io::Error::other))
                    .and_then(|client| exchange(client, &mut answer)),
                None => exchange(client, &mut answer),
            };
        }
    });
    url
}

fn exchange(
    client: impl Read + Write,
    answer: &mut impl FnMut(&Request) -> (u16, String),
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut lines = (&mut client).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| line.split_once(": ").map(|it| (it.0.to_lowercase(), it.1.into()));
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let body = io::read_to_string((&mut client).take(length))?;
    let [method, path] = [0, 1].map(|index| first.split(' ').nth(index).unwrap().to_owned());
    let (status, body) = answer(&Request { method, path, headers, body });
    let head =
        format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}", body.len());
    client.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
