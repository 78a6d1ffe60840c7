//! A TCP listener that admits only callers who know its secret, and the call to it from another host.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::standard_streams;

/// Callers that have yet to say the secret. The oldest makes way, so silent strangers hold nobody up.
const MOST_UNPROVEN: usize = 64;
/// Leaves room in MPICH's port names, which have 255 characters.
const LONGEST_ADDRESS: usize = 180;

pub struct Listener {
    listener: TcpListener,
    secret: String,
    unproven: Vec<TcpStream>,
}

/// Those of the interfaces that UCX may use come first.
fn own_addresses() -> Vec<IpAddr> {
    let mut all = if_addrs::get_if_addrs().unwrap_or_default();
    let chosen = std::env::var("UCX_NET_DEVICES").unwrap_or_default();
    all.retain(|own| !own.is_link_local());
    all.sort_by_key(|own| (own.is_loopback(), !chosen.split(',').any(|name| name == own.name), own.ip().is_ipv6()));
    all.iter().map(if_addrs::Interface::ip).collect()
}

impl Listener {
    pub fn open(secret: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(
            &[(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 0), (Ipv4Addr::UNSPECIFIED.into(), 0)].map(SocketAddr::from)[..],
        )?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, secret: secret.into(), unproven: Vec::new() })
    }

    /// For [`connect`]: the port, then this host's addresses.
    pub fn address(&self) -> io::Result<String> {
        let mut text = self.listener.local_addr()?.port().to_string();
        for address in own_addresses().iter().map(|address| format!(",{address}")) {
            if text.len() + address.len() <= LONGEST_ADDRESS {
                text += &address;
            }
        }
        Ok(text)
    }

    /// Never waits. The stream that it gives does.
    pub fn try_accept(&mut self) -> io::Result<TcpStream> {
        let mut said = vec![0; self.secret.len()];
        if let Ok((caller, _)) = standard_streams::avoiding(|| self.listener.accept()) {
            caller.set_nonblocking(true)?;
            self.unproven.push(caller);
        }
        self.unproven.drain(..self.unproven.len().saturating_sub(MOST_UNPROVEN));
        let has_spoken = |caller: &mut TcpStream| match caller.peek(&mut vec![0; said.len()]) {
            Ok(length) => length == 0 || length == self.secret.len(),
            Err(cause) => cause.kind() != ErrorKind::WouldBlock,
        };
        let Some(mut caller) = self.unproven.extract_if(.., has_spoken).next() else {
            return Err(ErrorKind::WouldBlock.into());
        };
        if caller.read_exact(&mut said).is_err() || said != self.secret.as_bytes() {
            return Err(ErrorKind::WouldBlock.into());
        }
        caller.set_nonblocking(false).and_then(|()| caller.set_nodelay(true)).map(|()| caller)
    }
}

/// Tries the addresses in turn, with ever more patience for those that stay silent.
pub fn connect(address: &str, secret: &str, deadline: Option<Instant>) -> io::Result<TcpStream> {
    let mut words = address.split(',');
    let port = words.next().and_then(|port| port.parse().ok()).ok_or(ErrorKind::InvalidInput)?;
    let mut hosts: Vec<IpAddr> = words.filter_map(|word| word.parse().ok()).collect();
    // Addresses that every host has, such as Docker's bridge, would lead back here.
    let own = own_addresses();
    if hosts.iter().any(|host| !own.contains(host)) {
        hosts.retain(|host| !own.contains(host));
    }
    let mut patience = Duration::from_millis(250);
    loop {
        let (mut silent, mut last) = (Vec::new(), io::Error::from(ErrorKind::HostUnreachable));
        for host in hosts {
            match TcpStream::connect_timeout(&SocketAddr::new(host, port), patience) {
                Ok(stream) => {
                    let mut stream = TcpStream::from(standard_streams::move_off(stream.into())?);
                    return stream
                        .set_nodelay(true)
                        .and_then(|()| stream.write_all(secret.as_bytes()))
                        .map(|()| stream);
                }
                Err(cause) if cause.kind() == ErrorKind::TimedOut => silent.push(host),
                Err(cause) if last.kind() != ErrorKind::ConnectionRefused => last = cause,
                Err(_) => {}
            }
        }
        // A host that refuses has answered for all its addresses, though a slow one gets a second chance.
        let is_closed = last.kind() == ErrorKind::ConnectionRefused && patience > Duration::from_secs(1);
        if silent.is_empty() || is_closed || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(last);
        }
        (hosts, patience) = (silent, (patience * 2).min(Duration::from_secs(4)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_caller_with_the_secret_gets_in() {
        let mut listener = Listener::open("sesame").unwrap();
        let address = format!("{},127.0.0.1", listener.listener.local_addr().unwrap().port());
        let _strangers = ["", "ses", "barley"].map(|secret| connect(&address, secret, None).unwrap());
        let friend = connect(&address, "sesame", None).unwrap();
        let admitted = (0..10_000).filter_map(|_| listener.try_accept().ok()?.peer_addr().ok());
        assert!(admitted.map(|caller| caller.port()).eq([friend.local_addr().unwrap().port()]));
        drop(listener);
        assert_eq!(connect(&address, "sesame", None).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    }
}
