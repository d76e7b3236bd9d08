//! A loopback proxy in front of a test server, which injects faults, forces races, or sends
//! each connection to another server.

pub mod services;
mod wire;

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once};
use std::thread;

use socket2::{Domain, Socket, Type};

use crate::harness::scenario::Server;
pub use wire::Kind;
use wire::{Conversation, Message};

/// What a rule does with a message.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Forward,
    Drop,
    /// Keeps it, and what follows it on its connection, until [`Proxy::resume`].
    Hold,
    /// Closes its connection instead.
    Cut,
}

type Rule = Box<dyn FnMut(&mut Message) -> Verdict + Send>;
/// Gives the server's port for the connection of this number.
type Route = Box<dyn FnMut(usize) -> u16 + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    intercepted: usize,
    /// Counts the calls of `resume`, each of which frees the messages held until then.
    resumptions: usize,
    /// Each call of `release`, which frees the messages of its kind that were held until then.
    releases: Vec<Kind>,
    connections: Vec<TcpStream>,
    closed: bool,
}

struct Shared {
    /// `None` passes bytes on as they come, so TLS goes through.
    protocol: Option<Server>,
    route: Mutex<Route>,
    port: u16,
    state: Mutex<State>,
    resumed: Condvar,
}

pub struct Proxy {
    shared: Arc<Shared>,
    socket: Socket,
    listening: Once,
}

impl Proxy {
    /// Reserves a port, which refuses connections until [`resume`](Self::resume).
    pub(super) fn closed(server: Server, server_port: u16) -> Self {
        Self::new(Some(server), Box::new(move |_| server_port))
    }

    /// Like a load balancer, it picks a port for each connection, and passes TLS through.
    pub fn routing(route: impl FnMut(usize) -> u16 + Send + 'static) -> Self {
        let proxy = Self::new(None, Box::new(route));
        proxy.resume();
        proxy
    }

    fn new(protocol: Option<Server>, route: Route) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        let (state, resumed) = Default::default();
        let shared = Arc::new(Shared { protocol, route: Mutex::new(route), port, state, resumed });
        Self { shared, socket, listening: Once::new() }
    }

    pub fn port(&self) -> u16 {
        self.shared.port
    }

    /// Lets `rule` judge every message from now on, in both directions.
    pub fn intercept(&self, rule: impl FnMut(&mut Message) -> Verdict + Send + 'static) {
        let mut state = self.shared.state();
        state.rule = Some(Box::new(rule));
        state.intercepted = 0;
    }

    /// Gives `verdict` to the messages that match, and forwards the others.
    pub fn when(
        &self,
        verdict: Verdict,
        mut matches: impl FnMut(&Message) -> bool + Send + 'static,
    ) {
        self.intercept(move |message| if matches(message) { verdict } else { Verdict::Forward });
    }

    /// How many messages the latest rule has not forwarded.
    pub fn intercepted(&self) -> usize {
        self.shared.state().intercepted
    }

    /// Keeps connections open, but passes nothing on.
    pub fn hang(&self) {
        self.when(Verdict::Hold, |_| true);
    }

    /// Closes every connection, with what it holds, and each new one at its first message.
    pub fn cut(&self) {
        self.when(Verdict::Cut, |_| true);
        self.shared.state().connections.drain(..).for_each(|stream| close(&stream));
    }

    /// Frees the held messages of one kind, and leaves the rule and the others as they are.
    pub fn release(&self, kind: Kind) {
        self.shared.state().releases.push(kind);
        self.shared.resumed.notify_all();
    }

    /// Forwards everything again, held messages first.
    pub fn resume(&self) {
        self.listening.call_once(|| {
            self.socket.listen(128).unwrap();
            let listener = TcpListener::from(self.socket.try_clone().unwrap());
            let shared = self.shared.clone();
            thread::spawn(move || shared.accept(&listener));
        });
        let mut state = self.shared.state();
        state.rule = None;
        state.resumptions += 1;
        self.shared.resumed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().closed = true;
        self.cut();
        self.resume();
        // Wakes the accepting thread, which then sees that it is to end.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()));
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for (index, client) in listener.incoming().flatten().enumerate() {
            let mut state = self.state();
            if state.closed {
                return;
            }
            let port = self.route.lock().unwrap()(index);
            let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) else {
                continue;
            };
            let talk = Arc::new(Conversation::new(self.protocol, port, self.port));
            for (from_client, from, to) in [(true, &client, &server), (false, &server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let (shared, talk) = (self.clone(), talk.clone());
                thread::spawn(move || {
                    // Either side may close at any moment, which is all that an error means.
                    let _ = shared.pump(&talk, from_client, &from, &to);
                    close(&from);
                    close(&to);
                });
            }
            state.connections.extend([client, server]);
        }
    }

    fn pump(
        &self,
        conversation: &Conversation,
        from_client: bool,
        from: &TcpStream,
        mut to: &TcpStream,
    ) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut input = BufReader::new(from);
        loop {
            let mut message = conversation.read(from_client, &mut input)?;
            match self.judge(&mut message) {
                Verdict::Forward | Verdict::Hold => to.write_all(&message.bytes)?,
                Verdict::Drop => {}
                Verdict::Cut => return Ok(()),
            }
        }
    }

    /// Returns only once a held message is free to go.
    fn judge(&self, message: &mut Message) -> Verdict {
        let mut state = self.state();
        let verdict = state.rule.as_mut().map_or(Verdict::Forward, |rule| rule(message));
        state.intercepted += usize::from(verdict != Verdict::Forward);
        if verdict == Verdict::Hold {
            let (held_at, releases) = (state.resumptions, state.releases.len());
            let is_held = |state: &mut State| {
                state.resumptions == held_at && !state.releases[releases..].contains(&message.kind)
            };
            drop(self.resumed.wait_while(state, is_held));
        }
        verdict
    }
}

fn close(stream: &TcpStream) {
    // It fails only if the connection is closed already.
    let _ = stream.shutdown(Shutdown::Both);
}
