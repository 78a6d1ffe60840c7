//! Connections between jobs. Sockets carry only the leaders' introductions.

mod conversation;
mod names;
mod port;
mod spawn;

use std::os::fd::{AsFd, RawFd};

pub use names::Names;
pub use port::{Ports, socket_name};
pub use spawn::program;

use super::Communicator;
use crate::coll;
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::object::Info;
use crate::platform::socket::Socket;
use conversation::Conversation;

impl Communicator {
    /// Waits for a group that connects to a port of `root`, who alone asks for its name.
    pub async fn accept(&self, root: i32, ports: &Ports, name: impl FnOnce() -> Result<String>) -> Result<Self> {
        let check = || self.channel().check_collective(None);
        self.join_by_socket(root, |ours| ports.find(&name()?)?.accept(self.endpoint(), None, ours, check)).await
    }

    /// Only `root` asks for the port's name and the info, whose key `timeout` is in seconds.
    pub async fn connect(&self, root: i32, port: impl FnOnce() -> Result<(String, Info)>) -> Result<Self> {
        self.join_by_socket(root, |ours| {
            let (name, info) = port()?;
            port::connect(self.endpoint(), &name, port::patience(&info), ours)
        })
        .await
    }

    /// Connects this one process to that at the other end of a socket, and reads no more than that one writes.
    pub async fn join(&self, socket: RawFd) -> Result<Self> {
        self.join_groups(0, async |ours| {
            let swapped = Conversation::new(self.endpoint(), Socket::lent(socket)).swap(ours);
            swapped.map_err(|cause| Error::from_os(format_args!("talk through fd {socket}"), &cause))
        })
        .await
    }

    /// Returns once all members have come here, and nothing more travels between them on this communicator. One
    /// that has failed or is revoked is only freed.
    pub fn disconnect(&self) -> Result<()> {
        self.channel().finish_sends();
        self.team().run(&coll::Barrier).or_else(Error::unless_fault)
    }

    /// Joins through the connection that `dial` makes on `root`, which has swapped the introductions by then.
    async fn join_by_socket(&self, root: i32, dial: impl FnOnce(&[u8]) -> Result<port::Answered>) -> Result<Self> {
        // The root starts nothing for members that have gone on to recover instead.
        if self.endpoint().peers().is_fault_tolerant {
            self.endpoint().transports().serve_other_jobs()?;
            coll::plain::barrier(self.begin()).await?;
        }
        let (mut dial, mut connection) = (Some(dial), None);
        self.join_groups(self.root(root)?, async |ours| {
            if let Some(dial) = dial.take() {
                let (stream, theirs) = dial(ours)?;
                connection = Some(stream);
                return Ok(theirs);
            }
            let stream = connection.as_ref().expect("a failed dial ends the joining");
            let swapped = Conversation::new(self.endpoint(), stream.as_fd().into()).swap(ours);
            swapped.map_err(|cause| Error::from_os("swap network addresses", &cause))
        })
        .await
    }

    fn root(&self, root: i32) -> Result<Rank> {
        self.require_intra()?;
        self.member("root", root).map_err(|error| crate::error!(Root, "{}", error.message()))
    }
}
