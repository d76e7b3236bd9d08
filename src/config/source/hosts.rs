//! `database.hostname`: one server, or several of which one is the primary.

use std::fmt;
use std::net::Ipv6Addr;

use super::declared;
use crate::config::schema::{Reader, Setting};

/// Each host is asked whether it is the primary at every start, and every few seconds after that.
const HOSTS_MAX: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Host {
    /// A name or an address, without brackets.
    pub name: String,
    pub port: u16,
}

impl Host {
    /// Never empty. `port` is the setting for the hosts that name none.
    pub(super) fn read_all(reader: &mut Reader, port: &Setting) -> Vec<Self> {
        let (text, port) = (reader.optional(declared::HOSTNAME), reader.integer(port));
        let hosts = text.and_then(|it| reader.accept(declared::HOSTNAME, parse_list(&it, port)));
        hosts.unwrap_or_else(|| vec![Self::default()])
    }

    fn parse(text: &str, default_port: u16) -> Option<Self> {
        let is_ipv6 = |text: &str| {
            let address = text.split_once('%').map_or(text, |(address, _zone)| address);
            address.parse::<Ipv6Addr>().is_ok()
        };
        let (name, port) = match text.strip_prefix('[') {
            Some(rest) => match rest.split_once(']').filter(|(name, _)| is_ipv6(name))? {
                (name, "") => (name, None),
                (name, rest) => (name, Some(rest.strip_prefix(':')?)),
            },
            None if is_ipv6(text) => (text, None),
            None => text.split_once(':').map_or((text, None), |(name, port)| (name, Some(port))),
        };
        let port = match port {
            Some(port) => port.parse().ok().filter(|&port| port > 0)?,
            None => default_port,
        };
        let is_illegal = |c: char| c.is_whitespace() || matches!(c, '/' | '@' | '[' | ']');
        (!name.is_empty() && !name.contains(is_illegal))
            .then(|| Self { name: name.to_owned(), port })
    }
}

/// The fault quotes nothing, as the text may be a URL with a password.
fn parse_list(text: &str, default_port: u16) -> Result<Vec<Host>, String> {
    if text.split(',').count() > HOSTS_MAX {
        return Err(format!("may list {HOSTS_MAX} hosts at most"));
    }
    let mut hosts = Vec::new();
    for item in text.split(',') {
        let host = Host::parse(item.trim(), default_port).ok_or(
            "must be HOST, HOST:PORT or [IPV6]:PORT, or several of those with commas between",
        )?;
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    Ok(hosts)
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { name, port } if name.contains(':') => write!(f, "[{name}]:{port}"),
            Self { name, port } => write!(f, "{name}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_its_own_port_or_the_common_one() {
        let hosts = parse_list("a, b:6432,::1,[::2],[fe80::1%eth0]:7,10.0.0.1:8,a:5432", 5432);
        assert_eq!(
            hosts.unwrap().iter().map(Host::to_string).collect::<Vec<_>>(),
            ["a:5432", "b:6432", "[::1]:5432", "[::2]:5432", "[fe80::1%eth0]:7", "10.0.0.1:8"]
        );
    }

    #[test]
    fn anything_else_is_refused() {
        let many = vec!["a"; HOSTS_MAX + 1].join(",");
        let lists = ["a,", ",", "a b", "a:", "a:0", "a:65536", "a:1:2", ":1", "a/db", "u@a", &many];
        for list in lists.into_iter().chain(["[a]", "[::1", "[::1]5", "[::1]:", "pg://a"]) {
            assert!(parse_list(list, 5432).is_err(), "{list}");
        }
    }
}
