//! What else in this process could act while one thread sleeps: other threads, and signal handlers.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use rustix::thread::{Pid, gettid};

/// Tercet's own threads, as /proc numbers them, which in a container may differ from their ids.
static HELPERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Runs `work` with this thread listed as Tercet's. A name would not do: threads inherit the program's.
pub(super) fn as_helper(work: impl FnOnce()) {
    let helpers = || HELPERS.lock().unwrap_or_else(PoisonError::into_inner);
    let own = fs::read_link("/proc/thread-self").unwrap_or_default();
    helpers().push(own.clone());
    work();
    let mut helpers = helpers();
    helpers.retain(|helper| *helper != own);
    helpers.shrink_to_fit();
}

struct Task {
    folder: PathBuf,
    name: String,
    state: char,
    is_helper: bool,
}

/// `None` stands for one that /proc does not tell of, as when it has just ended.
fn tasks() -> Option<impl Iterator<Item = Option<Task>>> {
    let helpers = HELPERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    Some(fs::read_dir("/proc/self/task").ok()?.map(move |entry| {
        let folder = entry.ok()?.path();
        let facts = fs::read(folder.join("stat")).ok()?;
        let facts = String::from_utf8_lossy(&facts);
        let (name, rest) = facts.split_once('(')?.1.rsplit_once(") ")?;
        let is_helper = helpers.iter().any(|helper| helper.file_name() == folder.file_name());
        Some(Task { folder, name: name.into(), state: rest.chars().next()?, is_helper })
    }))
}

impl Task {
    /// For one that was seen asleep: whether it has woken since, or will by itself.
    fn goes_on(&self) -> bool {
        let call = fs::read_to_string(self.folder.join("syscall")).unwrap_or_default();
        let words: Vec<_> = call.split_whitespace().collect();
        match words.first().map(|number| number.parse()) {
            // The word is "running", or the number is that of no call, as in a page fault.
            Some(Err(_) | Ok(-1)) => true,
            Some(Ok(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pselect6)) => true,
            Some(Ok(libc::SYS_futex)) => words.get(4).is_some_and(|&timeout| timeout != "0x0"),
            _ => false,
        }
    }
}

/// Whether another thread, whose id is not `ignored`, runs or sleeps for a set time. Tercet's own count only while they
/// run: they wake to look for work, and bring none.
pub fn has_busy_thread(ignored: &[Pid]) -> bool {
    #[cfg(test)]
    if super::virtual_time::current().is_some() {
        return false;
    }
    let ignored: Vec<_> = ignored.iter().chain([&gettid()]).map(|id| id.as_raw_nonzero().to_string()).collect();
    let mut others =
        tasks().into_iter().flatten().flatten().filter(|it| !ignored.iter().any(|id| it.folder.ends_with(id)));
    others.any(|task| matches!(task.state, 'R' | 'D') || !task.is_helper && task.goes_on())
}

/// The threads of this process.
#[derive(Default)]
pub struct Census {
    pub of_program: usize,
    /// Tercet's own and UCX's, unless they sleep.
    pub busy_helpers: usize,
}

/// `None` where /proc does not tell.
pub fn threads(has_ucx: bool) -> Option<Census> {
    let (mut census, mut lacks_ucx_thread) = (Census::default(), has_ucx);
    for task in tasks()? {
        let Task { name, state, is_helper: is_ours, .. } = task?;
        // UCX has one thread. Should the program have others of that name, the count is right all the same.
        let may_be_ucx = has_ucx && name == "async";
        let is_helper = is_ours || may_be_ucx && std::mem::take(&mut lacks_ucx_thread);
        census.of_program += usize::from(!is_helper);
        census.busy_helpers += usize::from((is_ours || may_be_ucx) && state != 'S');
    }
    Some(census)
}

/// Whether the program has a timer, or handles a signal that tells of an event rather than a fault or the job's end.
pub fn awaits_signal() -> bool {
    let is_handled = |number| ![libc::SIG_DFL, libc::SIG_IGN].contains(&super::signals::action(number).sa_sigaction);
    let events = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGIO, libc::SIGCHLD];
    events.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).any(is_handled)
        || fs::read("/proc/self/timers").is_ok_and(|timers| !timers.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_was_seen_asleep_may_go_on() {
        let folder = std::env::temp_dir().join(format!("tercet-census-{}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        let goes_on = |call: &str| {
            fs::write(folder.join("syscall"), call).unwrap();
            Task { folder: folder.clone(), name: String::new(), state: 'S', is_helper: false }.goes_on()
        };
        let futex = |timeout| format!("{} 0x1000 0x89 0x0 {timeout} 0x0 0x0 0x2000 0x3000\n", libc::SYS_futex);
        let found = ["running\n", "-1 0x2000 0x3000\n", &futex("0x4000"), &futex("0x0"), ""].map(goes_on);
        fs::remove_dir_all(&folder).unwrap();
        assert_eq!(found, [true, true, true, false, false]);
    }
}
