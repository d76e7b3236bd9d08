//! One client's connection, from the handshake to the last answer.

use std::pin::Pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_openssl::SslStream;

use super::write_timeout::WriteTimeout;

const HEADER_BYTES_MAX: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(5);

/// What the connections of one listener share.
pub(super) struct Acceptor {
    pub tls: Option<SslAcceptor>,
    pub router: Router,
    pub timeout: Duration,
}

impl Acceptor {
    pub async fn serve(&self, mut socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let (reader, writer) = socket.split();
        let mut stream = tokio::io::join(reader, WriteTimeout::new(writer, self.timeout));
        if let Some(tls) = &self.tls {
            let secured = Ssl::new(tls.context()).and_then(|ssl| SslStream::new(ssl, &mut stream));
            let Ok(mut secured) = secured else { return };
            match timeout(self.timeout, Pin::new(&mut secured).accept()).await {
                Ok(Ok(())) => self.serve_http(secured).await,
                Ok(Err(error)) => tracing::debug!("a client's TLS handshake failed: {error}"),
                Err(_) => {}
            }
        } else {
            self.serve_http(&mut stream).await;
        }
        // To close with a refused body unread would reset the connection, and lose our answer.
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = TowerToHyperService::new(self.router.clone());
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.timeout)
            .max_buf_size(HEADER_BYTES_MAX)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.await {
            tracing::debug!("an HTTP connection ended: {error}");
        }
    }
}
