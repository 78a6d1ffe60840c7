//! PBS's starters pass on no standard input, so a proxy that they start calls back over TCP. A process in between makes
//! that look like ssh. The secret is the job's cookie, which PBS gives every task and shows to no other user.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tercet::platform::tcp;

use super::shell::{AWAIT_FLAG, CALL_FLAG, PROXY_FLAG};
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
    let mut proxy = loop {
        match listener.try_accept() {
            Err(_) if child.try_wait()?.is_none() => std::thread::sleep(Duration::from_millis(10)),
            outcome => break outcome.map_err(|_| io::Error::other(format!("{} has ended", starter.display())))?,
        }
    };
    drop(listener);
    let mut inward = proxy.try_clone()?;
    std::thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut inward);
        inward.shutdown(std::net::Shutdown::Write)
    });
    // Not through `Stdout`, which holds back what has no newline.
    io::copy(&mut proxy, &mut std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?))?;
    child.wait().map(drop)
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

/// The exit status, if `words` ask for either end.
pub fn run(words: &[OsString]) -> Option<u8> {
    let outcome = match words.split_first()? {
        (flag, rest) if flag == AWAIT_FLAG => await_call(rest),
        (flag, rest) if flag == CALL_FLAG => call(rest),
        _ => return None,
    };
    Some(outcome.inspect_err(|cause| eprintln!("{cause}")).is_err().into())
}
