//! Keeps new descriptors off 0, 1 and 2 where the program has closed those, so that `printf` never writes into ours.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags};

use super::{import_table, loader};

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

/// While it lasts, the calls that some libraries accept keep off a stream that the program closes later.
pub struct GuardedAccepts(&'static [&'static str]);

impl GuardedAccepts {
    /// For the loaded libraries whose file names start so.
    pub fn new(libraries: &'static [&'static str]) -> Self {
        let guard = Self(libraries);
        guard.redirect(true);
        guard
    }

    fn redirect(&self, is_guarded: bool) {
        unsafe extern "C" fn accept(
            socket: c_int, address: *mut libc::sockaddr, length: *mut libc::socklen_t,
        ) -> c_int {
            // SAFETY: the caller's own arguments.
            avoiding(|| unsafe { libc::accept(socket, address, length) })
        }
        let (plain, guarded) = (libc::accept as *const () as usize, accept as *const () as usize);
        let choose =
            |name: &CStr| (name == c"accept").then_some(if is_guarded { (plain, guarded) } else { (guarded, plain) });
        for object in loader::objects() {
            if self
                .0
                .iter()
                .any(|start| object.path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(start)))
            {
                // SAFETY: the stand-in calls the function that it stands for.
                unsafe { import_table::redirect(&object, choose) };
            }
        }
    }
}

impl Drop for GuardedAccepts {
    fn drop(&mut self) {
        self.redirect(false);
    }
}

/// For a descriptor that comes after a wait, during which placeholders would be in the program's way.
pub fn move_off(fd: OwnedFd) -> std::io::Result<OwnedFd> {
    Ok(if fd.as_raw_fd() > 2 { fd } else { rustix::io::fcntl_dupfd_cloexec(fd, 3)? })
}
