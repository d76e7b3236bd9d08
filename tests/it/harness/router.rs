//! Like a load balancer, it picks a port for each connection, and passes TLS through.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub struct Router {
    pub port: u16,
    is_closed: Arc<AtomicBool>,
}

impl Router {
    pub fn start(mut pick: impl FnMut(usize) -> u16 + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let router =
            Self { port: listener.local_addr().unwrap().port(), is_closed: Arc::default() };
        let is_closed = router.is_closed.clone();
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for (index, client) in
                clients.take_while(|_| !is_closed.load(Ordering::SeqCst)).enumerate()
            {
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, pick(index))) else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || {
                        (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
            }
        });
        router
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
