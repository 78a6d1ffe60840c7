//! The PMI-1 wire protocol, which Hydra and `srun --mpi=pmi2` speak: one line of `key=value` words each way.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;

use super::control::Place;
use super::launcher::Launcher;
use crate::error::{Error, Result};
use crate::platform::local_socket;
use crate::{ensure, error};

pub struct Pmi {
    socket: UnixStream,
    store: String,
}

struct Reply(String);

impl Reply {
    fn field(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    fn required(&self, key: &str) -> Result<String> {
        self.field(key)
            .map(String::from)
            .ok_or_else(|| error!(Other, "the launcher's PMI reply \"{}\" has no {key}", self.0))
    }
}

impl Pmi {
    pub fn connect(fd: i32) -> Result<Self> {
        // SAFETY: the launcher opened it for the MPI library.
        let socket = unsafe { local_socket::adopt(fd) }
            .map(UnixStream::from)
            .map_err(|cause| Error::from_os("use PMI_FD", &cause))?;
        let mut pmi = Self { socket, store: String::new() };
        pmi.ask("init pmi_version=1 pmi_subversion=1")?;
        pmi.store = pmi.ask("get_my_kvsname")?.required("kvsname")?;
        Ok(pmi)
    }

    fn tell(&self, command: &str) -> std::io::Result<()> {
        local_socket::send(&self.socket, format!("cmd={command}\n").as_bytes(), None)
    }

    fn ask(&self, command: &str) -> Result<Reply> {
        let mut line = String::new();
        // Nothing follows a reply, so the reader cannot take too much.
        let read = self.tell(command).and_then(|()| BufReader::new(&self.socket).read_line(&mut line));
        read.map_err(|cause| Error::from_os("talk to the launcher by PMI-1", &cause))?;
        let reply = Reply(line.trim_end().into());
        ensure!(
            reply.field("cmd").is_some() && reply.field("rc").is_none_or(|code| code == "0"),
            Other,
            "the launcher answered the PMI-1 command \"{command}\" with \"{}\"; check that every rank runs on \
             Tercet, or use Tercet's mpiexec",
            reply.0
        );
        Ok(reply)
    }
}

impl Launcher for Pmi {
    fn place(&self) -> Result<Place> {
        let variable = |name| {
            let number = std::env::var(name).ok().and_then(|text| text.parse::<u32>().ok());
            number.ok_or_else(|| error!(Other, "the launcher set PMI_FD, but {name} is not a number"))
        };
        let (rank, size) = (variable("PMI_RANK")?, variable("PMI_SIZE")?);
        ensure!(rank < size, Other, "PMI_RANK is {rank}, but PMI_SIZE is {size}");
        let number = |command, key| self.ask(command).ok()?.field(key)?.parse().ok();
        let universe_size = number("get_universe_size", "size").unwrap_or(0);
        Ok(Place { rank, size, app_number: number("get_appnum", "appnum"), universe_size, ..Place::default() })
    }

    fn put(&self, key: &str, value: &str) -> Result<()> {
        self.ask(&format!("put kvsname={} key={key} value={value}", self.store)).map(drop)
    }

    fn fence(&self) -> Result<()> {
        self.ask("barrier_in").map(drop)
    }

    fn get(&self, _rank: u32, key: &str) -> Result<String> {
        self.ask(&format!("get kvsname={} key={key}", self.store))?.required("value")
    }

    fn abort(&self, status: u8) {
        // Exiting before the launcher has read the command would race with it for the job's status.
        _ = self.socket.set_read_timeout(Some(std::time::Duration::from_secs(1)));
        _ = self.ask(&format!("abort exitcode={status}"));
    }

    fn finalize(&self) {
        _ = self.ask("finalize");
    }

    fn local_ancestor(&self) -> u32 {
        local_socket::peer(&self.socket).map_or_else(|_| std::os::unix::process::parent_id(), |peer| peer.pid)
    }
}
