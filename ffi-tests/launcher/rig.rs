//! Runs shell lines in a folder of their own, with the installed Tercet first in PATH.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c-tests/hosts");

/// `make test` names its installation; a bare `cargo test` makes one.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("PREFIX_UNDER_TEST").map(PathBuf::from).unwrap_or_else(|| {
        let install =
            Command::new("make").args(["-C", ROOT, "install", "PROFILE=dev", "PREFIX=build/dev/prefix"]).status();
        assert!(install.is_ok_and(|status| status.success()), "make install failed");
        Path::new(ROOT).join("build/dev/prefix")
    })
});

pub const FAMILIES: [&str; 2] = ["mpich", "openmpi"];
pub const HYDRA: &str = "mpiexec.mpich -launcher fork -iface lo -hosts localhost";
pub const OPEN_MPI: &str = "mpiexec.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo";

pub struct Rig(PathBuf);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

impl Outcome {
    /// The lines of a run that went well, sorted and joined by `|`.
    #[track_caller]
    pub fn lines(&self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        let mut lines: Vec<&str> = self.out.lines().collect();
        lines.sort_unstable();
        lines.join("|")
    }

    #[track_caller]
    pub fn failed(&self, status: i32, complaint: &str) {
        assert!(
            self.status == status && self.errors.contains(complaint),
            "expected {status}, {complaint:?}: {self:#?}"
        );
    }

    /// The library's own refusal, whose status is an error class that differs between ABIs.
    #[track_caller]
    pub fn refused(&self, complaint: &str) {
        assert!(self.status != 0 && self.errors.contains(complaint) && !self.out.contains("on Tercet"), "{self:#?}");
    }

    #[track_caller]
    pub fn failed_in_one_line(&self, status: i32, complaint: &str) {
        self.failed(status, complaint);
        assert_eq!(self.errors.lines().count(), 1, "{self:#?}");
    }
}

/// What `rank.c` prints on two ranks.
pub const PAIR: &str = "0 of 2 on Tercet|1 of 2 on Tercet";

impl Rig {
    pub fn new() -> Self {
        let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    /// With `./rank` built by our wrapper.
    pub fn with_rank() -> Self {
        let rig = Self::new();
        rig.run("mpicc -Wall -Wextra -Werror $SOURCES/rank.c -o rank").lines();
        rig
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.join(name), text).unwrap();
        fs::set_permissions(self.0.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "120", "bash", "-c", &format!("ulimit -c 0; {line}")]);
        command.env("PATH", format!("{}/bin:{}", PREFIX.display(), std::env::var("PATH").unwrap()));
        command.env("P", &*PREFIX).env("SOURCES", format!("{ROOT}/ffi-tests/launcher/programs"));
        command.env_remove("PREFIX_UNDER_TEST").env_remove("LD_LIBRARY_PATH").current_dir(&self.0).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), errors: text(&output.stderr) }
    }

    /// Runs a script on the first of two private hosts, which take ranks in turn. `None` where hosts cannot be made.
    pub fn on_two_hosts(&self, script: &str) -> Option<Outcome> {
        self.write("script", &format!("#!/bin/bash -e\nexport TERCET_HOSTFILE='{HOSTS}/two-hosts'\n{script}\n"));
        let outcome = self.run(&format!("CLUSTER_SECONDS=110 '{HOSTS}/cluster' 2 ./script"));
        if outcome.status == 77 {
            eprint!("{}", outcome.errors);
            return None;
        }
        Some(outcome)
    }

    /// Starts a job whose processes print `count` ids. Returns it, mpiexec's id and those.
    pub fn start(&self, line: &str, count: usize) -> (Child, u32, Vec<u32>) {
        let mut job = self
            .command(&format!("echo $$; exec {line}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(job.stdout.as_mut().unwrap()).lines();
        let mut pids: Vec<u32> = lines.take(1 + count).map(|line| line.unwrap().parse().unwrap()).collect();
        assert_eq!(pids.len(), 1 + count, "{line}");
        (job, pids.remove(0), pids)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            _ = fs::remove_dir_all(&self.0);
        }
    }
}

#[track_caller]
pub fn assert_all_end(pids: &[u32]) {
    let give_up = Instant::now() + Duration::from_secs(10);
    while let Some(pid) =
        pids.iter().find(|&&pid| tercet::platform::process::lineage(pid).is_some_and(|facts| !facts.has_ended))
    {
        assert!(Instant::now() < give_up, "process {pid} of {pids:?} is still there");
        std::thread::sleep(Duration::from_millis(10));
    }
}
