//! A process's connection to Tercet's mpiexec.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::{Child, Command};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::codec;
use super::control::{Listing, Message, PROC_VARIABLE, Place, Program, SERVE_FLAG};
use super::deaths::{Alarm, DeathLog};
use super::diagnosis::Diagnosis;
use super::stall::Stall;
use crate::error::{Error, Result};
use crate::platform::memory_file::MemoryFile;
use crate::platform::{loader, local_socket, process};
use crate::{ensure, error};

pub struct Mpiexec {
    socket: UnixStream,
    /// Held from a question to its answer.
    turn: Mutex<()>,
    /// An mpiexec that this process started for its spawns.
    child: Option<Child>,
}

impl Mpiexec {
    /// Also gives its process id.
    fn connect(socket_name: &str) -> Result<(Self, u32)> {
        let socket = SocketAddr::from_abstract_name(socket_name).and_then(|address| UnixStream::connect_addr(&address));
        let socket = socket.map_err(|cause| match cause.kind() {
            io::ErrorKind::ConnectionRefused => error!(
                Other,
                "the mpiexec that started this process has ended, or is in another network namespace; \
                 to run as a job of one rank, set TERCET_ALONE=on"
            ),
            _ => Error::from_os("connect to mpiexec", &cause),
        })?;
        let peer = local_socket::peer(&socket).map_err(|cause| Error::from_os("identify mpiexec", &cause))?;
        ensure!(peer.is_this_user(), Other, "mpiexec belongs to another user; run it as the user who runs the ranks");
        Ok((Self { socket, turn: Mutex::new(()), child: None }, peer.pid))
    }

    /// Claims the rank that the environment names. Gives `None` to a child of the process that has it.
    pub fn join(socket_name: &str) -> Result<Option<(Self, Place, MemoryFile)>> {
        let proc = std::env::var(PROC_VARIABLE).ok().and_then(|proc| proc.parse().ok());
        let proc =
            proc.ok_or_else(|| error!(Other, "{PROC_VARIABLE} was lost; pass mpiexec's variables on to the program"))?;
        let (mpiexec, pid) = Self::connect(socket_name)?;
        let executable = std::env::current_exe().unwrap_or_default().display().to_string();
        match mpiexec.ask(&Message::Join { proc, pid: std::process::id(), executable })? {
            (Message::Welcome(place), Some(segment)) => {
                process::admit_descendants_of(pid);
                close_decoy(pid);
                if place.awaits_debugger {
                    mpiexec.ask(&Message::Diagnosis(Diagnosis::AwaitDebugger))?;
                }
                Ok(Some((mpiexec, place, segment.into())))
            }
            (Message::Taken, _) => Ok(None),
            (Message::Dead, _) => Err(error!(Other, "this rank has failed, and the others have gone on without it")),
            _ => Err(not_understood()),
        }
    }

    /// Starts the mpiexec that is installed beside this library, to run spawned jobs.
    pub fn start_for_spawns() -> Result<Self> {
        let library = loader::own_file().unwrap_or_default();
        let program =
            library.ancestors().skip(2).take(2).map(|prefix| prefix.join("bin/mpiexec")).find(|path| path.exists());
        let program = program.ok_or_else(|| error!(Spawn, "there is no bin/mpiexec beside {}", library.display()))?;
        let failed = |cause| error!(Spawn, "cannot start {}: {cause}", program.display());
        let (socket, theirs) = UnixStream::pair().map_err(failed)?;
        let child = Command::new(&program).arg(SERVE_FLAG).stdin(OwnedFd::from(theirs)).spawn().map_err(failed)?;
        Ok(Self { socket, turn: Mutex::new(()), child: Some(child) })
    }

    /// `None` if this process has started it.
    pub fn launchers_socket(&self) -> Option<RawFd> {
        self.child.is_none().then(|| self.socket.as_raw_fd())
    }

    /// If mpiexec is gone, this process is about to be killed, so a failure needs no handling.
    pub fn tell(&self, message: &Message) {
        _ = local_socket::send(&self.socket, &codec::encode(message), None);
    }

    fn ask(&self, question: &Message) -> Result<(Message, Option<OwnedFd>)> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let failed = |cause| Error::from_os("talk to mpiexec", &cause);
        local_socket::send(&self.socket, &codec::encode(question), None).map_err(failed)?;
        let (mut received, mut attached, mut piece) = (Vec::new(), None, [0; 1024]);
        loop {
            let (length, descriptor) = local_socket::receive(&self.socket, &mut piece).map_err(failed)?;
            ensure!(length > 0, Other, "mpiexec closed the connection; it has ended, or is of another version");
            received.extend(&piece[..length]);
            attached = attached.or(descriptor);
            if let Some(answer) = codec::take(&mut received).map_err(|_| not_understood())? {
                return Ok((answer, attached));
            }
        }
    }

    pub fn spawn(&self, programs: &[Program], parent_port: &str) -> Result<u64> {
        let directory = std::env::current_dir().map_err(|cause| error!(Spawn, "no working directory: {cause}"))?;
        let (programs, parent_port, directory) = (programs.into(), parent_port.into(), directory.into());
        match self.ask(&Message::Spawn { programs, parent_port, directory })?.0 {
            Message::Spawned(job) => job.map_err(|why| error!(Spawn, "{why}")),
            _ => Err(not_understood()),
        }
    }

    pub fn segment(&self) -> Result<MemoryFile> {
        self.ask(&Message::Segment)?.1.map(MemoryFile::from).ok_or_else(not_understood)
    }

    pub fn watch(&self, job: u64, alarm: Alarm) -> Result<DeathLog> {
        self.ask(&Message::Watch { job, alarm })?.1.map(|log| MemoryFile::from(log).into()).ok_or_else(not_understood)
    }

    pub fn look_up(&self, rank: u32) -> Result<Vec<u8>> {
        match self.ask(&Message::LookUp { rank })?.0 {
            Message::Address(address) => {
                address.ok_or_else(|| error!(ProcFailed, "rank {rank} ended before it could be reached"))
            }
            _ => Err(not_understood()),
        }
    }

    /// Waits for the answer, since a message to another rank would overtake it.
    pub fn advertise(&self, listing: Listing, port: Option<String>) {
        _ = self.ask(&Message::Advertise(listing, port));
    }

    pub fn find(&self, listing: Listing) -> Option<String> {
        if let Ok((Message::Found(port), _)) = self.ask(&Message::Find(listing)) { port } else { None }
    }

    /// Says nothing while another thread awaits an answer, which may take long.
    pub fn report_stall(&self, stall: Stall) {
        if self.turn.try_lock().is_ok() {
            _ = self.ask(&Message::Stalled(stall));
        }
    }

    /// Waits for the jobs that this process spawned by itself, as mpiexec would have.
    pub fn leave(&mut self) {
        self.tell(&Message::Leave);
        if let Some(child) = &mut self.child {
            _ = child.wait();
        }
    }
}

/// mpiexec offers PMI_FD only to notice other MPIs. The real connection takes its place, and lasts until exit.
fn close_decoy(mpiexec: u32) {
    let offered = std::env::var("PMI_FD").ok().and_then(|fd| fd.parse::<i32>().ok());
    let is_decoy =
        |fd: &i32| !local_socket::is_stream(*fd) && local_socket::peer(fd).is_ok_and(|maker| maker.pid == mpiexec);
    // SAFETY: mpiexec opened it for the MPI library.
    drop(offered.filter(is_decoy).map(|fd| unsafe { local_socket::adopt(fd) }));
}

/// The process id and the socket's name of each mpiexec that this user runs here.
pub fn running_jobs() -> BTreeMap<u32, String> {
    let sockets = std::fs::read("/proc/net/unix").unwrap_or_default();
    let job = |line: &str| {
        let name = line.rsplit_once(" @")?.1;
        let pid = name.strip_prefix("tercet-")?.split_once('-')?.0.parse().ok()?;
        (std::fs::metadata(format!("/proc/{pid}")).ok()?.uid() == process::user()).then(|| (pid, name.into()))
    };
    String::from_utf8_lossy(&sockets).lines().filter_map(job).collect()
}

/// What the ranks of one of the [`running_jobs`] are doing, or their stacks.
pub fn status_of(socket_name: &str, as_stacks: bool) -> Result<String> {
    const PATIENCE: Duration = Duration::from_secs(20);
    const PATIENCE_WITH_RANKS: Duration = Duration::from_secs(3);
    let ((mpiexec, _), began) = (Mpiexec::connect(socket_name)?, Instant::now());
    _ = mpiexec.socket.set_read_timeout(Some(PATIENCE));
    let mut question = if as_stacks { Message::Diagnosis(Diagnosis::Sample) } else { Message::Status };
    loop {
        match mpiexec.ask(&question)?.0 {
            Message::Snapshot(text) => return Ok(text),
            Message::Noted => std::thread::sleep(Duration::from_millis(20)),
            _ => return Err(not_understood()),
        }
        question = Message::Diagnosis(Diagnosis::Stacks { wants_all: began.elapsed() < PATIENCE_WITH_RANKS });
    }
}

fn not_understood() -> Error {
    error!(Other, "mpiexec is of another version of Tercet; use the one installed with this library")
}
