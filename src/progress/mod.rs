//! Work that goes on inside any MPI call, and how a wait paces itself.

mod activity;
mod completion;
mod cores;
pub mod pace;
mod services;
mod tasks;
mod thread;

pub use activity::{Activity, Idleness};
pub use completion::{Completion, Outcome, Source, Status};
pub use cores::Cores;
pub use pace::Pace;
pub use services::{Service, Services};
pub use tasks::{Sequence, Task, Tasks, poll_once, until};
pub use thread::{ProgressThread, Turn};
