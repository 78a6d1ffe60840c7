//! The command that starts a proxy on another host.

use std::process::Command;

use tercet::config;
use tercet::error::Error;
use tercet_launcher::install::shell_word;

use crate::allocation::variable;
use crate::hosts::Host;
use crate::text_file;

/// Followed by TERCET_NODE_TIMEOUT's value, since ssh passes on no variables.
pub const PROXY_FLAG: &str = "--proxy";
/// Followed by the socket of a proxy that has lost its parent.
pub const ADOPT_FLAG: &str = "--adopt-proxy";
/// The two ends of `call_back`.
pub const AWAIT_FLAG: &str = "--await-proxy";
pub const CALL_FLAG: &str = "--proxy-of";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ssh,
    Slurm,
    Lsf,
    Pbs,
    GridEngine,
    /// Pretends: every host's proxy runs on this one.
    Fork,
}

#[derive(Default)]
pub struct RemoteShell {
    pub kind: Option<Kind>,
    /// With arguments; takes the place of ssh or srun.
    pub program: Option<String>,
    pub arguments: String,
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "ssh" | "rsh" => Ok(Kind::Ssh),
            "pbs" | "pbsdsh" => Ok(Kind::Pbs),
            "slurm" => Ok(Kind::Slurm),
            "lsf" | "blaunch" => Ok(Kind::Lsf),
            "sge" => Ok(Kind::GridEngine),
            "fork" => Ok(Kind::Fork),
            _ => Err(format!("\"{name}\" is none of ssh, slurm, lsf, pbs, sge, fork")),
        }
    }
}

impl RemoteShell {
    fn chosen(&self) -> Option<String> {
        self.program.clone().or_else(|| Some(config::REMOTE_SHELL.text())).filter(|text| !text.trim().is_empty())
    }

    /// A batch system's own starter keeps the ranks under its control, and often ssh is forbidden.
    pub fn kind(&self) -> Kind {
        let marks = [
            ("SLURM_JOB_ID", Kind::Slurm),
            ("LSB_JOBID", Kind::Lsf),
            ("PE_HOSTFILE", Kind::GridEngine),
            ("PBS_JOBCOOKIE", Kind::Pbs),
        ];
        let found = marks.into_iter().find(|(name, _)| variable(name).is_some() && self.chosen().is_none());
        self.kind.or(found.map(|(_, kind)| kind)).unwrap_or(Kind::Ssh)
    }

    /// A batch system's starter ends its task when it is killed, and not all work from every node.
    pub fn fanout(&self) -> usize {
        if matches!(self.kind(), Kind::Ssh | Kind::Fork) { config::LAUNCH_FANOUT.get() as usize } else { 0 }
    }

    /// With a `socket`, it reaches the proxy that waits there.
    pub fn command(&self, host: &Host, socket: Option<&str>) -> Result<Command, Error> {
        let (chosen, kind) = (self.chosen(), self.kind());
        let mpiexec = std::env::current_exe().map_err(|cause| Error::from_os("find mpiexec's own file", &cause))?;
        let timeout = config::NODE_TIMEOUT.get().to_string();
        let shell = |usual: &str| {
            let mut words = chosen.as_deref().unwrap_or(usual).split_whitespace();
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words).args(text_file::words(&self.arguments).unwrap_or_default());
            command
        };
        let mut command;
        match kind {
            Kind::Ssh => {
                // Nobody could answer a prompt: the standard streams are the relay's.
                command = shell("ssh -x -T -o BatchMode=yes");
                command.arg(host.login()).arg(shell_word(&mpiexec.to_string_lossy()));
            }
            Kind::Lsf => {
                command = shell("blaunch");
                command.arg(&host.name).arg(shell_word(&mpiexec.to_string_lossy()));
            }
            Kind::Pbs => {
                let is_torque = variable("PBS_VERSION").is_some_and(|version| version.starts_with("TORQUE"));
                let starter = shell(if is_torque { "pbsdsh -h" } else { "pbs_tmrsh" });
                command = Command::new(&mpiexec);
                command
                    .arg(AWAIT_FLAG)
                    .arg(starter.get_program())
                    .args(starter.get_args())
                    .arg(&host.name)
                    .arg(mpiexec);
            }
            Kind::GridEngine => {
                let folder = variable("SGE_ROOT").zip(variable("ARC")).map(|(root, arc)| format!("{root}/bin/{arc}/"));
                command = shell(&format!("{}qrsh -inherit -V", folder.unwrap_or_default()));
                command.arg(&host.name).arg(shell_word(&mpiexec.to_string_lossy()));
            }
            Kind::Slurm => {
                command = shell("srun");
                command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole", "--mpi=none"]);
                command.args(["--cpu-bind=none", "--export=ALL", "--nodelist", &host.name]).arg(mpiexec);
                command.env_remove("SLURM_LABELIO").env_remove("SRUN_CPUS_PER_TASK").env_remove("SLURM_CPUS_PER_TASK");
            }
            Kind::Fork => command = Command::new(mpiexec),
        }
        command.args(socket.map_or([PROXY_FLAG, &timeout], |socket| [ADOPT_FLAG, socket]));
        Ok(command)
    }
}
