//! Plugs our TLS client into `ureq`, whose own TLS cannot skip only the host name check, or trust
//! an intermediate authority.

use std::io::{self, Read, Write};

use openssl::ssl::SslStream;
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

use crate::net::TlsClient;

/// `None` for a server that speaks plain HTTP.
#[derive(Debug)]
pub(super) struct TlsConnector(pub Option<TlsClient>);

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        plain: Option<In>,
    ) -> Result<Option<Self::Out>, Error> {
        let Some(plain) = plain else { return Ok(None) };
        // The connection to a proxy passes here too.
        let Some(client) = self.0.as_ref().filter(|_| details.needs_tls()) else {
            return Ok(Some(Either::A(plain)));
        };
        let mut plain = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        plain.set_timeout(details.timeout);
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let session = client.session().and_then(|session| session.into_ssl(host));
        let stream = session.and_then(|session| SslStream::new(session, plain));
        let mut stream = stream.map_err(io::Error::other)?;
        if let Err(error) = stream.connect() {
            let reason = stream.ssl().verify_result();
            let with_reason = |error| io::Error::other(format!("{error}: {reason}"));
            return Err(error.into_io_error().unwrap_or_else(with_reason).into());
        }
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream })))
    }
}

pub(super) struct TlsTransport {
    buffers: LazyBuffers,
    stream: SslStream<TransportAdapter>,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.get_mut().set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.get_mut().set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.get_mut().get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TlsTransport")
    }
}
