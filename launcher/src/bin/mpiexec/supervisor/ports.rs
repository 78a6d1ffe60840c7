//! Ports and service names among the hosts of a job.

use tercet::boot::Listing;
use tercet::platform::process;

use super::state::Supervisor;
use crate::remote::frame::Frame;
use crate::remote::tunnel::{Traffic, TunnelId};

impl Supervisor {
    pub(super) fn advertise(&mut self, proc: usize, listing: Listing, port: Option<String>) {
        match port {
            Some(port) => drop(self.directory.insert(listing, (proc, port))),
            None => self.directory.retain(|other, (owner, _)| (other, *owner) != (&listing, proc)),
        }
    }

    /// For a rank that is done with MPI.
    pub(super) fn withdraw_all(&mut self, proc: usize) {
        self.directory.retain(|_, (owner, _)| *owner != proc);
    }

    pub(super) fn find(&mut self, proc: usize, listing: &Listing) -> Option<String> {
        let (owner, port) = self.directory.get(listing)?.clone();
        if let Listing::Port(_) = listing {
            self.open_tunnel(proc, owner, &port);
        }
        Some(port)
    }

    /// Lets the rank `client` connect once to a port of the rank `server`.
    pub(super) fn open_tunnel(&mut self, client: usize, server: usize, port: &str) {
        let (id, [client, server]) = (process::random(), [client, server].map(|proc| self.table.procs[proc].host));
        if client != server {
            self.tunnel_ends.insert(id, [client, server]);
            self.route(id, server, Traffic::Listen(port.into()));
        }
    }

    /// Passes on to the other end what the host `from` says.
    pub(super) fn route(&mut self, id: TunnelId, from: Option<usize>, traffic: Traffic) {
        let to = self.tunnel_ends.get(&id).and_then(|ends| ends.iter().copied().find(|&end| end != from));
        if traffic == Traffic::Close {
            self.tunnel_ends.remove(&id);
        }
        match to {
            Some(Some(host)) => self.tell_proxy(host, &Frame::Tunnel(id, traffic)),
            Some(None) => self.tunnels.obey(id, traffic).into_iter().for_each(|reply| self.route(id, None, reply)),
            None => {}
        }
    }
}
