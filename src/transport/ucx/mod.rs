//! UCX as the network's transport: frames are active messages, and the gets of messages use its rendezvous.

mod api;
mod callbacks;
mod rdma;
mod settings;
mod worker;

use api::Api;
use worker::Worker;

use super::Transport;
use crate::error::Result;

pub fn probe() -> Result<String> {
    Api::load().map(|api| format!("version {}", api.version))
}

pub fn start(_rank: u32) -> Result<Box<dyn Transport>> {
    Ok(Box::new(Worker::start()?))
}
