//! PBS's starters pass on no standard input, so a proxy that they start calls back over TCP. A process in between makes
//! that look like ssh. The secret is the job's cookie, which PBS gives every task and shows to no other user.
//!
//! Such a process also joins a new ssh to a proxy that has lost its parent.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tercet::platform::local_socket::dial;
use tercet::platform::tcp;

use super::shell::{ADOPT_FLAG, AWAIT_FLAG, CALL_FLAG, PROXY_FLAG};
use crate::allocation::variable;

fn cookie() -> io::Result<String> {
    variable("PBS_JOBCOOKIE").ok_or_else(|| io::Error::other("PBS_JOBCOOKIE is not set; give -launcher ssh"))
}

/// `words` are the starter's command, which ends with the proxy's flag and its timeout.
fn await_call(words: &[OsString]) -> io::Result<()> {
    let [starter, arguments @ .., _, timeout] = words else { return Err(ErrorKind::InvalidInput.into()) };
    let mut listener = tcp::Listener::open(&cookie()?)?;
    let mut command = Command::new(starter);
    command
        .args(arguments)
        .args([CALL_FLAG, &listener.address()?])
        .arg(timeout)
        .stdin(Stdio::null())
        .stdout(io::stderr());
    let mut child =
        command.spawn().map_err(|cause| io::Error::other(format!("cannot run {}: {cause}", starter.display())))?;
    let proxy = loop {
        match listener.try_accept() {
            Err(_) if child.try_wait()?.is_none() => std::thread::sleep(Duration::from_millis(10)),
            outcome => break outcome.map_err(|_| io::Error::other(format!("{} has ended", starter.display())))?,
        }
    };
    drop(listener);
    pass_on(proxy.into()).and_then(|()| child.wait()).map(drop)
}

/// Joins the standard streams to a proxy's socket, until the proxy closes it.
fn pass_on(socket: OwnedFd) -> io::Result<()> {
    // Given the real types it would splice, and a splice that waits for a Unix socket keeps its pipe locked.
    let copy = |from: &mut dyn Read, to: &mut dyn Write| io::copy(from, to);
    let (mut inward, mut outward) = (File::from(socket.try_clone()?), File::from(socket));
    std::thread::spawn(move || {
        _ = copy(&mut io::stdin(), &mut inward);
        rustix::net::shutdown(inward, rustix::net::Shutdown::Write)
    });
    // Not through `Stdout`, which holds back what has no newline.
    copy(&mut outward, &mut File::from(io::stdout().as_fd().try_clone_to_owned()?)).map(drop)
}

fn call(words: &[OsString]) -> io::Result<()> {
    let [address, timeout] = words else { return Err(ErrorKind::InvalidInput.into()) };
    let patience = Duration::from_secs(timeout.to_string_lossy().parse().unwrap_or(0).max(10));
    let mpiexec =
        OwnedFd::from(tcp::connect(&address.to_string_lossy(), &cookie()?, Instant::now().checked_add(patience))?);
    Err(Command::new(std::env::current_exe()?)
        .arg(PROXY_FLAG)
        .arg(timeout)
        .stdin(mpiexec.try_clone()?)
        .stdout(mpiexec)
        .exec())
}

/// The exit status, if `words` ask for one of these.
pub fn run(words: &[OsString]) -> Option<u8> {
    let outcome = match words.split_first()? {
        (flag, rest) if flag == AWAIT_FLAG => await_call(rest),
        (flag, rest) if flag == CALL_FLAG => call(rest),
        (flag, [socket]) if flag == ADOPT_FLAG => dial(&socket.to_string_lossy()).and_then(|it| pass_on(it.into())),
        _ => return None,
    };
    Some(outcome.inspect_err(|cause| eprintln!("{cause}")).is_err().into())
}
