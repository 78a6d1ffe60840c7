//! All processes of a job, wherever wrappers have put them, and the watchdog that kills them if mpiexec is killed.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tercet::boot::control::SOCKET_VARIABLE;
use tercet::platform::{process, signals};

pub const WATCHDOG_FLAG: &str = "--watchdog";

pub struct ProcessTree {
    socket_name: String,
}

impl ProcessTree {
    pub fn new(socket_name: &str) -> Self {
        Self { socket_name: socket_name.into() }
    }

    /// The living processes that have the job's socket in their environment, and their descendants.
    pub fn members(&self) -> BTreeSet<u32> {
        let mark = format!("{SOCKET_VARIABLE}={}", self.socket_name);
        let user = process::user();
        let pids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let living: Vec<_> = pids
            .filter(|entry| entry.metadata().is_ok_and(|folder| folder.uid() == user))
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter_map(|pid| Some((pid, process::lineage(pid).filter(|facts| !facts.has_ended)?)))
            .collect();
        let mut members: BTreeSet<u32> =
            living.iter().map(|&(pid, _)| pid).filter(|&pid| process::was_started_with(pid, &mark)).collect();
        while living
            .iter()
            .fold(false, |grew, (pid, facts)| members.contains(&facts.parent) && members.insert(*pid) || grew)
        {}
        members
    }

    /// Repeats until none is left, since they may be forking meanwhile.
    pub fn kill(&self) {
        let give_up = Instant::now() + Duration::from_secs(3);
        while let members = self.members()
            && !members.is_empty()
            && Instant::now() < give_up
        {
            members.into_iter().for_each(|pid| signals::send(pid, libc::SIGKILL));
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The kernel kills mpiexec's children with it, but not theirs. The watchdog acts when its input closes.
    pub fn start_watchdog(&self) -> io::Result<Child> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("tercet-watchdog").args([WATCHDOG_FLAG, &self.socket_name]).process_group(0);
        command.env_remove(SOCKET_VARIABLE).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    }
}

pub fn be_watchdog(socket_name: &str) {
    _ = io::stdin().read(&mut [0]);
    ProcessTree::new(socket_name).kill();
}
