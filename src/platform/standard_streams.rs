//! Keeps new descriptors off 0, 1 and 2 where the program has closed those, so that `printf` never writes into ours.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags};

struct Placeholders {
    users: usize,
    open: [Option<OwnedFd>; 3],
}

static PLACEHOLDERS: Mutex<Placeholders> = Mutex::new(Placeholders { users: 0, open: [None, None, None] });

/// The lowest free descriptor, if it is a standard one. Reads and writes fail on it as they did while it was closed.
fn next_placeholder() -> Option<OwnedFd> {
    rustix::fs::open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok().filter(|fd| fd.as_raw_fd() <= 2)
}

fn change(how: impl FnOnce(&mut Placeholders)) {
    how(&mut PLACEHOLDERS.lock().unwrap_or_else(PoisonError::into_inner));
}

/// Runs `open` with placeholders in the closed ones.
pub fn avoiding<T>(open: impl FnOnce() -> T) -> T {
    change(|placeholders| {
        placeholders.users += 1;
        while let Some(placeholder) = next_placeholder() {
            let number = placeholder.as_raw_fd() as usize;
            // One that is replaced was closed by the program.
            _ = placeholders.open[number].replace(placeholder).map(OwnedFd::into_raw_fd);
        }
    });
    let opened = open();
    change(|placeholders| {
        placeholders.users -= 1;
        if placeholders.users == 0 {
            placeholders.open = Default::default();
        }
    });
    opened
}

/// Leaves placeholders for good, for a library whose own thread opens descriptors at any time.
pub fn avoid_from_now_on() {
    avoiding(|| change(|placeholders| placeholders.open.iter_mut().for_each(|fd| std::mem::forget(fd.take()))));
}

/// For a descriptor that comes after a wait, during which placeholders would be in the program's way.
pub fn move_off(fd: OwnedFd) -> std::io::Result<OwnedFd> {
    Ok(if fd.as_raw_fd() > 2 { fd } else { rustix::io::fcntl_dupfd_cloexec(fd, 3)? })
}
