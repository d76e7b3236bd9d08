//! Starts a worker's HTTP server, joins its cluster, and runs its threads until it is stopped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use super::api::{self, Api};
use super::cluster::{
    Member, Node, Proposal, catch_panic, new_instance, publish, rebalance, supervise,
};
use super::http::Server;
use crate::config::{Listener, WorkerConfig};
use crate::kafka::Membership;
use crate::model::{Fault, Halt};
use crate::runtime::{Retry, StopHandle};

const POLL: Duration = Duration::from_millis(500);
const JOIN_POLL: Duration = Duration::from_millis(50);
const RETRIES_MAX: u32 = 5;

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Runs until `stop`. `connectors` are created, or updated, once the worker has joined its group.
pub(crate) fn run(
    mut config: WorkerConfig,
    connectors: &[Proposal],
    stop: &StopHandle,
) -> Result<(), Halt> {
    let server = Server::bind(&config.http)?;
    let listeners = server.addresses();
    let address = advertised_address(&config, &listeners);
    config.url = url_for_commands(&config, &listeners, &address);
    let machine = ["random/boot_id", "hostname"].map(kernel_fact);
    let place = (!listeners.is_empty()).then(|| format!("{machine:?} {listeners:?} {address}"));
    let instance = new_instance(place);
    let me = Member { instance, address, group: config.group.clone() };
    let (config, api) = (Arc::new(config), Arc::new(Api::new()));
    let _serving = server.serve(api::router(&api))?;

    let mut retry = Retry::new(None, RETRIES_MAX);
    let (node, membership) = loop {
        let fault = match join_cluster(&config, &me, connectors, stop) {
            Ok(joined) => break joined,
            Err(fault) => fault,
        };
        let waited = retry.after(&fault).and_then(|delay| {
            tracing::warn!("{fault}; retrying in {delay:.1?}");
            api.set_start_error(&fault);
            stop.sleep(delay)
        });
        match waited {
            Ok(()) => {}
            Err(Fault::Halt(halt)) => return Err(halt),
            Err(_) => return Ok(()),
        }
    };
    let node = Arc::new(node);
    api.open(node.clone());
    tracing::info!("worker is ready, as {} in group {}", me.address, me.group);
    work(&node, membership)
}

fn join_cluster(
    config: &Arc<WorkerConfig>,
    me: &Member,
    connectors: &[Proposal],
    stop: &StopHandle,
) -> Result<(Node, Membership), Fault> {
    let node = Node::connect(config, me, stop)?;
    let membership = node.join()?;
    // The group lists a member long before its rebalance ends, if that waits for a dead one.
    while !membership.poll(JOIN_POLL)? && node.list_members().is_err() {
        stop.sleep(Duration::ZERO)?;
    }
    node.succeed()?;
    node.set_members(Ok(node.list_members()?));
    connectors.iter().try_for_each(|proposal| node.declare(proposal))?;
    Ok((node, membership))
}

/// Runs each job until the stop. A panic in one stops the worker, so that others take over.
fn work(node: &Arc<Node>, membership: Membership) -> Result<(), Halt> {
    let jobs: [(&str, Job<'_>); 4] = [
        ("membership", Box::new(move || stay_in_group(node, membership))),
        ("rebalancer", Box::new(|| rebalance(node))),
        ("supervisor", Box::new(|| supervise(node))),
        ("publisher", Box::new(|| publish(node))),
    ];
    thread::scope(|scope| {
        let threads = jobs.map(|(name, job)| {
            let job = || {
                let outcome = catch_panic(|| {
                    job();
                    Ok(())
                });
                outcome.inspect_err(|_| node.stop.stop())
            };
            let thread = thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, job);
            thread.map_err(Halt::no_thread).inspect_err(|_| node.stop.stop())
        });
        while node.stop.sleep(Duration::from_secs(3600)).is_ok() {}
        let wakeups = &node.wakeups;
        [&wakeups.rebalancer, &wakeups.supervisor, &wakeups.publisher]
            .iter()
            .for_each(|wakeup| wakeup.notify());
        threads.into_iter().try_for_each(|thread| thread?.join().unwrap_or(Ok(())))
    })
}

/// A worker that cannot read the config topic leaves, so that it is assigned no connectors.
fn stay_in_group(node: &Node, membership: Membership) {
    let mut membership = Some(membership);
    while !node.stop.is_stopped() {
        let is_cut_off = node.is_cut_off.load(Ordering::SeqCst);
        if membership.take_if(|_| is_cut_off).is_some() {
            tracing::warn!("leaving group {} until the config topic can be read", node.me.group);
        }
        let outcome = match &membership {
            Some(membership) => membership.poll(POLL),
            None if node.stop.sleep(POLL).is_err() || is_cut_off => Ok(false),
            None => node.join().map(|joined| membership.replace(joined).is_some()),
        };
        match outcome {
            Ok(false) => {}
            Ok(true) => node.wakeups.rebalancer.notify(),
            // The client joins again by itself.
            Err(fault) => tracing::warn!("{fault}"),
        }
    }
}

fn kernel_fact(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().to_owned())
}

fn advertised_address(config: &WorkerConfig, listeners: &[(&str, SocketAddr)]) -> String {
    let Some((_, bound)) = listeners.first() else { return String::new() };
    let own_name = || kernel_fact("hostname").unwrap_or_else(|| "localhost".to_owned());
    // In a pod, where the API keeps to a loopback address that every peer has too.
    let is_probed_by_name = config.http.monitoring_listeners.iter().any(Listener::is_everywhere);
    let host = config.advertised_host.clone().unwrap_or_else(|| match bound {
        _ if bound.ip().is_unspecified() || (bound.ip().is_loopback() && is_probed_by_name) => {
            own_name()
        }
        SocketAddr::V4(address) => address.ip().to_string(),
        SocketAddr::V6(address) => format!("[{}]", address.ip()),
    });
    format!("{host}:{}", config.advertised_port.unwrap_or(bound.port()))
}

/// A listener on every interface is named by its loopback address, which also works through a
/// forwarded port, unless it has an advertised host or a certificate to match.
fn url_for_commands(config: &WorkerConfig, listeners: &[(&str, SocketAddr)], own: &str) -> String {
    let Some(&(scheme, bound)) = listeners.first() else { return "URL".to_owned() };
    let is_named = config.advertised_host.is_some() || scheme == "https";
    let address = match bound {
        _ if is_named && !bound.ip().is_loopback() => own.to_owned(),
        _ if bound.ip().is_unspecified() => format!("127.0.0.1:{}", bound.port()),
        _ => bound.to_string(),
    };
    format!("{scheme}://{address}")
}
