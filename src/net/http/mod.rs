//! The HTTP client for registries, Kafka Connect and token endpoints.

mod tls;

use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, AsSendBody, Proxy};

use self::tls::TlsConnector;
use super::TlsSettings;
use crate::model::{Fault, Halt};

/// Less than servers keep an idle connection for, so that none is closed as it is used again.
const IDLE_MAX: Duration = Duration::from_secs(1);
/// An idle connection keeps two of these. The headers of a request or a response have to fit.
const BUFFER_BYTES: usize = 64 << 10;

/// A client of one server. It returns a response of any status, and follows no redirect.
pub(crate) struct HttpClient {
    /// How messages name the server.
    server: String,
    timeout: Duration,
    /// Whether `timeout` is for each step, rather than for the whole exchange.
    has_endless_answers: bool,
    tls: TlsSettings,
    idle_connections: usize,
    proxy: Option<Proxy>,
    agent: OnceLock<Agent>,
}

impl HttpClient {
    pub fn new(server: String, timeout: Duration, tls: &TlsSettings) -> Self {
        let (tls, agent) = (tls.clone(), OnceLock::new());
        Self {
            server,
            timeout,
            has_endless_answers: false,
            tls,
            idle_connections: 0,
            proxy: None,
            agent,
        }
    }

    /// For requests that come in bursts.
    pub fn reusing_connections(self) -> Self {
        Self { idle_connections: 1, ..self }
    }

    /// Limits how long the server may be silent, and not how long it may go on.
    pub fn with_endless_answers(self) -> Self {
        Self { has_endless_answers: true, ..self }
    }

    /// Tunnels each connection through an HTTP proxy, with `CONNECT`.
    pub fn through(self, proxy: Option<Proxy>) -> Self {
        Self { proxy, ..self }
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// The status and the body. A certificate that either side refuses is a halt.
    pub fn send(
        &self,
        request: ureq::http::Result<Request<impl AsSendBody>>,
    ) -> Result<(u16, Vec<u8>), Fault> {
        let response = self.exchange(self.built(request)?)?;
        Ok((response.status().as_u16(), response.into_body()))
    }

    /// As [`send`](Self::send), with the body as it comes.
    pub fn open(
        &self,
        request: ureq::http::Result<Request<String>>,
    ) -> Result<(u16, impl Read + use<>), Fault> {
        let request = self.built(request)?;
        let response = self.agent(&request)?.run(request).map_err(|error| self.fault(&error))?;
        Ok((response.status().as_u16(), response.into_body().into_reader()))
    }

    pub fn built<B>(&self, request: ureq::http::Result<Request<B>>) -> Result<Request<B>, Halt> {
        request.map_err(|error| {
            let cause = format!("no request can be made for {}: {error}", self.server);
            Halt::bad_config(cause, "correct its URL and credentials")
        })
    }

    /// As [`send`](Self::send), with the response's headers.
    pub fn exchange(&self, request: Request<impl AsSendBody>) -> Result<Response<Vec<u8>>, Fault> {
        let answer = self.agent(&request)?.run(request).and_then(|mut response| {
            let body = response.body_mut().read_to_vec()?;
            Ok(response.map(|_| body))
        });
        answer.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &ureq::Error) -> Fault {
        let server = &self.server;
        match self.tls.halt_for(server, &error.to_string()) {
            Some(halt) => halt.into(),
            None => Fault::Unreachable(format!("{server} cannot be reached: {error}")),
        }
    }

    fn agent<B>(&self, request: &Request<B>) -> Result<&Agent, Halt> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent);
        }
        let is_https = request.uri().scheme_str() == Some("https");
        let each_step = self.has_endless_answers.then_some(self.timeout);
        let tls = TlsConnector(is_https.then(|| self.tls.load()).transpose()?);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            // Like Java's client, this one does not take a proxy from the environment.
            .proxy(self.proxy.clone())
            .max_idle_connections(self.idle_connections)
            .max_idle_age(IDLE_MAX)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_global((!self.has_endless_answers).then_some(self.timeout))
            .timeout_connect(each_step)
            .timeout_per_write(each_step)
            .timeout_per_read(each_step)
            .build();
        let connector =
            ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls);
        Ok(self
            .agent
            .get_or_init(|| Agent::with_parts(config, connector, DefaultResolver::default())))
    }
}
