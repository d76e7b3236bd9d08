//! The HTTP server. It serves a [`Router`] to the requests that pass its checks.
//!
//! ```text
//! accept ─▶ TLS ─▶ headers ─▶ access: host, password, origin ─▶ whole body ─▶ router
//! ```
//!
//! Each step that waits for the client has a time limit, and connections are limited in number.
//! A monitoring listener asks for no host or password, and reaches only the probes and metrics.

mod access;
mod connection;
mod error;
mod middleware;
mod monitoring;
mod tls;
mod write_timeout;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use tokio::sync::{Semaphore, oneshot};

pub(crate) use error::ApiError;

use crate::config::{HttpConfig, Listener};
use crate::model::Halt;
use crate::runtime::spawn;
use access::Access;
use connection::Acceptor;

/// Further clients wait in the kernel's queue, and leave file descriptors to the connectors.
const CONNECTIONS_MAX: usize = 256;
/// So that one client cannot shut out the others. Its further connections are closed.
const PEER_CONNECTIONS_MAX: usize = 128;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Bound to its ports, and not yet answering.
pub(crate) struct Server {
    config: HttpConfig,
    ports: Vec<Port>,
    monitoring_ports: Vec<Port>,
}

struct Port {
    socket: TcpListener,
    scheme: &'static str,
    address: SocketAddr,
    tls: Option<openssl::ssl::SslAcceptor>,
}

/// Dropping it closes every port and connection.
pub(crate) struct Serving {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn bind(config: &HttpConfig) -> Result<Self, Halt> {
        let bind = |listeners: &[Listener], has_api| -> Result<Vec<_>, Halt> {
            listeners.iter().map(|listener| Port::bind(listener, config, has_api)).collect()
        };
        Ok(Self {
            ports: bind(&config.listeners, true)?,
            monitoring_ports: bind(&config.monitoring_listeners, false)?,
            config: config.clone(),
        })
    }

    /// The scheme and the address of each listener that has the API.
    pub fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        self.ports.iter().map(|port| (port.scheme, port.address)).collect()
    }

    /// Answers on one thread of its own, so a handler must not block.
    pub fn serve(self, router: Router) -> Result<Serving, Halt> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Halt::no_thread)?;
        let addresses = self.addresses();
        let monitoring_addresses =
            Vec::from_iter(self.monitoring_ports.iter().map(|it| it.address));
        let timeout = self.config.timeout;
        let open = |Port { socket, tls, .. }, router, access, permits: &Arc<Semaphore>| {
            let _context = runtime.enter();
            let socket = tokio::net::TcpListener::from_std(socket)
                .map_err(|error| Halt::internal(format!("a port cannot be watched: {error}")))?;
            let router = middleware::wrap(router, access, timeout);
            let acceptor = Acceptor { tls, router, timeout };
            runtime.spawn(accept(socket, Arc::new(acceptor), permits.clone()));
            Ok::<_, Halt>(())
        };
        let permits = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        for port in self.ports {
            let access = Access::new(&self.config, port.tls.is_some());
            open(port, router.clone(), access, &permits)?;
        }
        // Counted apart, so that a busy API fails no probe.
        let permits = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        for port in self.monitoring_ports {
            open(port, monitoring::restrict(router.clone()), Access::open(), &permits)?;
        }
        let (stop, stopped) = oneshot::channel();
        let thread = spawn("http", move || {
            let _ = runtime.block_on(stopped);
            // A handler's blocking work must not hold up the exit.
            runtime.shutdown_background();
        });
        let serving = Serving { stop: Some(stop), thread: Some(thread.map_err(Halt::no_thread)?) };
        for (scheme, address) in addresses {
            tracing::info!("listening on {scheme}://{address}");
        }
        for address in monitoring_addresses {
            tracing::info!("serving probes and metrics on http://{address}");
        }
        Ok(serving)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        drop(self.stop.take());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Port {
    fn bind(listener: &Listener, config: &HttpConfig, has_api: bool) -> Result<Self, Halt> {
        let unusable = |error| {
            let remedy = "free the port, or listen on another address";
            Halt::bad_config(format!("cannot listen on {listener}: {error}"), remedy)
        };
        let host = if listener.host.is_empty() { "0.0.0.0" } else { &listener.host };
        let mut addresses: Vec<_> =
            (host, listener.port).to_socket_addrs().map_err(unusable)?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        if has_api && !addresses.iter().all(|address| address.ip().to_canonical().is_loopback()) {
            check_exposure(listener, config)?;
        }
        let tls = config.tls.as_ref().filter(|_| listener.is_secure).map(tls::acceptor);
        let socket = TcpListener::bind(&*addresses).map_err(unusable)?;
        socket.set_nonblocking(true).map_err(unusable)?;
        let address = socket.local_addr().map_err(unusable)?;
        Ok(Self { socket, scheme: listener.scheme(), address, tls: tls.transpose()? })
    }
}

/// For a listener that other machines can reach.
fn check_exposure(listener: &Listener, config: &HttpConfig) -> Result<(), Halt> {
    let checks_certificates =
        listener.is_secure && config.tls.as_ref().is_some_and(|tls| tls.requires_certificate);
    if !config.users.is_empty() && !listener.is_secure {
        tracing::warn!("passwords reach {listener} unencrypted; an https listener protects them");
    } else if config.users.is_empty() && !checks_certificates && !config.allows_unauthenticated {
        return Err(Halt::bad_config(
            format!("{listener} would be open to anyone who can reach this machine"),
            "listen on 127.0.0.1, set rest.basic.auth.file or listeners.https.ssl.client.auth=required, \
             or set rest.allow.unauthenticated=true if the network is trusted",
        ));
    }
    Ok(())
}

async fn accept(socket: tokio::net::TcpListener, acceptor: Arc<Acceptor>, permits: Arc<Semaphore>) {
    // Each connection holds a clone of its peer's token.
    let mut peers = HashMap::<IpAddr, Arc<()>>::new();
    while let Ok(permit) = permits.clone().acquire_owned().await {
        match socket.accept().await {
            Ok((stream, peer)) => {
                peers.retain(|_, token| Arc::strong_count(token) > 1);
                let token = peers.entry(peer.ip()).or_default();
                if Arc::strong_count(token) > PEER_CONNECTIONS_MAX {
                    continue;
                }
                let (acceptor, token) = (acceptor.clone(), token.clone());
                tokio::spawn(async move {
                    acceptor.serve(stream).await;
                    drop((permit, token));
                });
            }
            // As when file descriptors have run out.
            Err(error) => {
                tracing::debug!("a connection could not be accepted: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    #[test]
    fn beyond_loopback_it_takes_passwords_or_the_opt_out() {
        let open = HttpConfig::load(None, Some("http://:8083")).unwrap();
        let is_allowed = |config: &HttpConfig| check_exposure(&open.listeners[0], config).is_ok();
        assert!(!is_allowed(&open));
        assert!(is_allowed(&HttpConfig { allows_unauthenticated: true, ..open.clone() }));
        assert!(is_allowed(&HttpConfig { users: vec![Secret::new("a:b")], ..open.clone() }));
    }
}
