//! Turns a program as the user named it into a command that will run on Tercet.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use once_cell::unsync::OnceCell;
use tercet::boot::Program;
use tercet::boot::abi::Abi;
use tercet::platform::loader;
use tercet_launcher::install::{Install, path_list};

use crate::detect::{Finding, detect};
use crate::environment::{Environment, Search};
use crate::failure::Failure;
use crate::options::App;

const AUDITOR: &str = "libtercet-audit.so";

/// For what a script runs that mpiexec has not seen: enough for jemalloc.
const UNSEEN_TLS: u64 = 4096;

pub struct Exec {
    program: Program,
    file: PathBuf,
    directory: Option<PathBuf>,
    environment: Environment,
}

impl Exec {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.file);
        // Python finds its environment by a bare name only if PATH leads to it.
        if Path::new(&self.program.path).components().count() > 1 && self.directory.is_none() {
            command.arg0(&self.program.path);
        }
        command.args(&self.program.args).env_clear().envs(self.environment.iter());
        self.directory.as_ref().map(|directory| command.current_dir(directory));
        command
    }
}

pub struct Preparer {
    install: Install,
    /// Held open to give the stand-ins a path without spaces, at which LD_PRELOAD would split.
    stand_ins: OnceCell<File>,
}

impl Preparer {
    pub fn new(install: Install) -> Self {
        Self { install, stand_ins: OnceCell::new() }
    }

    /// `caller` is where the program was asked for, unless that is this process's working directory.
    pub fn prepare(&self, app: &App, caller: Option<&Path>) -> Result<Exec, Failure> {
        let program = app.program.clone();
        let mut environment = Environment::new(&program.env);

        let origin = caller.map_or_else(|| std::env::current_dir().unwrap_or_default(), Path::to_path_buf);
        let directory = program.wdir.as_ref().map(|wdir| origin.join(wdir)).or(caller.map(Path::to_path_buf));
        if let Some(directory) = &directory {
            let real = directory.canonicalize().ok().filter(|real| real.is_dir());
            environment.set("PWD", real.ok_or_else(|| format!("there is no directory {}", directory.display()))?);
        }
        let own_path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let path = Some(environment.get("PATH")).filter(|&path| path != own_path).unwrap_or_default();
        let folders = path_list([program.search_path.as_deref().unwrap_or_default(), path, &own_path]);
        let search = Search { directory: directory.clone().unwrap_or_else(|| origin.clone()), origin, folders };
        let file = search.program(&program.path)?;

        drop_outer_stand_ins(&mut environment, "LD_PRELOAD", b": ");
        drop_outer_stand_ins(&mut environment, "LD_AUDIT", b":");
        let finding = match app.abi {
            Some(abi) => Finding { abi: Some(abi), needs_preload: true, ..Finding::default() },
            None => detect(&file, &program.args, &search, &environment)?,
        };
        self.substitute(&finding, &mut environment)?;
        // Output that waits in a rank's buffer is lost when the job is killed.
        environment.set_default("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
        environment.set_default("PYTHONUNBUFFERED", "1");
        Ok(Exec { program, file, directory, environment })
    }

    /// Makes the loader take Tercet's libraries for every MPI's.
    fn substitute(&self, finding: &Finding, environment: &mut Environment) -> Result<(), String> {
        let stand_ins = self.install.stand_ins();
        environment.set("LD_LIBRARY_PATH", path_list([stand_ins.as_os_str(), environment.get("LD_LIBRARY_PATH")]));
        let Some(abi) = finding.abi else {
            environment.set_default("MPI4PY_LIBMPI", self.install.library_for_mpi4py(None));
            self.audit(finding, environment);
            return Ok(());
        };
        if !self.install.library(abi).exists() {
            let (name, library) = (abi.name(), self.install.library(abi));
            return Err(format!("the program needs the {name} ABI, but {} is not installed", library.display()));
        }
        environment.set("MPI4PY_LIBMPI", self.install.library_for_mpi4py(Some(abi)));
        if finding.needs_preload {
            let folder = self.preloadable(stand_ins)?;
            let first = [finding.sanitizer.clone().unwrap_or_default().into(), environment.remove("LD_PRELOAD")];
            let ours = abi.sonames().iter().map(|name| folder.join(name).into_os_string());
            environment.set("LD_PRELOAD", path_list(first.into_iter().chain(ours)));
        }
        Ok(())
    }

    /// For a program that may load an MPI later. Before glibc 2.35, auditing slows every call into a library.
    fn audit(&self, finding: &Finding, environment: &mut Environment) {
        let auditor = self.install.stand_ins().join(AUDITOR);
        let has_its_way = finding.sanitizer.is_some() || !environment.get("LD_PRELOAD").is_empty();
        if loader::glibc_version() >= (2, 35) && !has_its_way && auditor.exists() {
            // With an auditor, the loader sizes the static block before it has seen the program's libraries.
            let room = format!("glibc.rtld.optional_static_tls={}", finding.static_tls.saturating_add(UNSEEN_TLS));
            environment.set("GLIBC_TUNABLES", path_list([room.as_ref(), environment.get("GLIBC_TUNABLES")]));
            environment.set("LD_AUDIT", path_list([environment.get("LD_AUDIT"), auditor.as_os_str()]));
        }
    }

    fn preloadable(&self, folder: PathBuf) -> Result<PathBuf, String> {
        if !folder.as_os_str().as_bytes().contains(&b' ') {
            return Ok(folder);
        }
        let held = self.stand_ins.get_or_try_init(|| File::open(&folder));
        let held = held.map_err(|cause| format!("cannot open {}: {cause}", folder.display()))?;
        Ok(format!("/proc/{}/fd/{}", std::process::id(), held.as_raw_fd()).into())
    }
}

/// What an outer mpiexec added to this list of libraries was for its own program.
fn drop_outer_stand_ins(environment: &mut Environment, list: &str, separators: &[u8]) {
    let preload = environment.remove(list);
    let entries =
        preload.as_bytes().split(|byte| separators.contains(byte)).map(|entry| Path::new(OsStr::from_bytes(entry)));
    let is_stand_in = |entry: &Path| {
        entry.file_name().is_some_and(|name| name == AUDITOR || Abi::of_library(name).is_some())
            && (entry.starts_with("/proc") || entry.parent().is_some_and(|folder| folder.ends_with("lib/tercet")))
    };
    let kept = path_list(entries.filter(|entry| !is_stand_in(entry)));
    if !kept.is_empty() {
        environment.set(list, kept);
    }
}
