//! The command that starts a proxy on another host.

use std::io;
use std::process::Command;

use tercet::config;
use tercet_launcher::install::shell_word;

use crate::hosts::Host;

/// Followed by TERCET_NODE_TIMEOUT's value, since ssh passes on no variables.
pub const PROXY_FLAG: &str = "--proxy";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ssh,
    Slurm,
    /// Pretends: every host's proxy runs on this one.
    Fork,
}

#[derive(Default)]
pub struct RemoteShell {
    pub kind: Option<Kind>,
    /// With arguments; takes the place of ssh or srun.
    pub program: Option<String>,
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "ssh" | "rsh" => Ok(Kind::Ssh),
            "slurm" => Ok(Kind::Slurm),
            "fork" => Ok(Kind::Fork),
            _ => Err(format!("\"{name}\" is none of ssh, slurm, fork")),
        }
    }
}

impl RemoteShell {
    pub fn command(&self, host: &Host) -> io::Result<Command> {
        let chosen =
            self.program.clone().or_else(|| Some(config::REMOTE_SHELL.text())).filter(|text| !text.trim().is_empty());
        let in_slurm = std::env::var_os("SLURM_JOB_ID").is_some() && chosen.is_none();
        let kind = self.kind.unwrap_or(if in_slurm { Kind::Slurm } else { Kind::Ssh });
        let mpiexec = std::env::current_exe()?;
        let timeout = config::NODE_TIMEOUT.get().to_string();
        let shell = |usual: &str| {
            let mut words = chosen.as_deref().unwrap_or(usual).split_whitespace();
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words);
            command
        };
        let mut command;
        match kind {
            Kind::Ssh => {
                // Nobody could answer a prompt: the standard streams are the relay's.
                command = shell("ssh -x -T -o BatchMode=yes");
                command.arg(host.login()).arg(shell_word(&mpiexec.to_string_lossy()));
            }
            Kind::Slurm => {
                command = shell("srun");
                command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole", "--mpi=none"]);
                command.args(["--cpu-bind=none", "--export=ALL", "--nodelist", &host.name]).arg(mpiexec);
                command.env_remove("SLURM_LABELIO").env_remove("SRUN_CPUS_PER_TASK").env_remove("SLURM_CPUS_PER_TASK");
            }
            Kind::Fork => command = Command::new(mpiexec),
        }
        command.args([PROXY_FLAG, &timeout]);
        Ok(command)
    }
}
