//! Sends the requests of AWS's credential providers with our own HTTP client.

use std::error::Error;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;

use crate::net::{HttpClient, TlsSettings};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn client() -> SharedHttpClient {
    http_client_fn(|settings, _| {
        let timeout = settings.connect_timeout().zip(settings.read_timeout());
        let timeout = timeout.map_or(TIMEOUT, |(connect, read)| connect + read);
        SharedHttpConnector::new(Transport { timeout })
    })
}

#[derive(Debug)]
struct Transport {
    timeout: Duration,
}

impl Transport {
    fn send(&self, request: HttpRequest) -> Result<HttpResponse, Box<dyn Error + Send + Sync>> {
        let request = request.try_into_http1x()?;
        let server = request.uri().host().unwrap_or_default().to_owned();
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
        let client = HttpClient::new(server, self.timeout, &TlsSettings::default());
        let response = match request.body().is_empty() && request.method() == "GET" {
            true => client.exchange(request.map(drop)),
            false => client.exchange(request),
        };
        Ok(response.map_err(|fault| fault.to_string())?.map(SdkBody::from).try_into()?)
    }
}

impl HttpConnector for Transport {
    /// It may block, as the providers have a runtime to themselves.
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.send(request).map_err(ConnectorError::io))
    }
}
