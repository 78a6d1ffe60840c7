use std::sync::{Mutex, MutexGuard, PoisonError};

/// A mutex for what any thread may use at any thread level. A C++ exception that passes through does not spoil it.
#[derive(Default)]
pub struct ProcessLock<T>(Mutex<T>);

impl<T> ProcessLock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}
