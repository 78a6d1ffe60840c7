//! What a process is doing, as a turn of progress or another process finds it.

/// What one turn of progress found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    /// Another thread had the work in hand, so it is not safe to sleep.
    Contended,
    Moved,
}

impl From<bool> for Activity {
    #[inline(always)]
    fn from(moved: bool) -> Self {
        if moved { Self::Moved } else { Self::Idle }
    }
}

/// How sure it is that a process will do nothing until another acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Idleness {
    /// It computes, or one of its threads does.
    Busy,
    /// It tests in vain, and may or may not give up.
    Polling,
    /// It sleeps in a wait.
    Stuck,
}

impl From<u64> for Idleness {
    fn from(word: u64) -> Self {
        [Self::Busy, Self::Polling, Self::Stuck][word.min(2) as usize]
    }
}
