//! What other processes hand work to while this one is inside MPI.

use std::any::Any;
use std::sync::Arc;

use super::Activity;
use crate::sync::{Counter, Lock};

pub trait Service: Any + Send + Sync {
    /// Called on every turn of progress; returns whether it did anything.
    fn poll(&self) -> bool;
}

#[derive(Default)]
pub struct Services {
    all: Lock<Vec<Arc<dyn Service>>>,
    count: Counter,
}

impl Services {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    pub fn add(&self, service: Arc<dyn Service>) {
        self.all.lock().push(service);
        self.count.add(1);
    }

    pub fn find<S: Service>(&self) -> Option<Arc<S>> {
        self.all.lock().iter().find_map(|service| (service.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
    }

    pub fn remove(&self, service: &Arc<dyn Service>) {
        self.count.subtract(self.all.lock().extract_if(.., |other| Arc::ptr_eq(other, service)).count() as u64);
    }

    pub fn remove_all(&self) {
        self.count.subtract(std::mem::take(&mut *self.all.lock()).len() as u64);
    }

    pub fn poll(&self) -> Activity {
        let poll_all = |all: &[Arc<dyn Service>]| all.iter().fold(false, |moved, service| moved | service.poll());
        self.all.try_lock().map_or(Activity::Contended, |all| poll_all(&all).into())
    }
}
