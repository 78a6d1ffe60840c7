//! What all windows of a process share.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::backend::active_message::Dispatcher;
use super::backend::cma::TargetService;
use crate::error::Result;
use crate::group::Peer;
use crate::p2p::Endpoint;
use crate::progress::Service;
use crate::sync::Shared;

pub struct Host {
    /// Started with the first window over host memory.
    target_service: OnceCell<Arc<TargetService>>,
    /// Started with the first window or file that spans nodes.
    dispatcher: OnceCell<Arc<Dispatcher>>,
    endpoint: Shared<Endpoint>,
}

impl Host {
    pub fn new(endpoint: &Shared<Endpoint>) -> Shared<Self> {
        super::spin::name_this_process();
        Shared::new(Self { target_service: OnceCell::new(), dispatcher: OnceCell::new(), endpoint: endpoint.clone() })
    }

    #[inline]
    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub(super) fn target_service(&self) -> Result<&Arc<TargetService>> {
        self.target_service.get_or_try_init(|| {
            TargetService::new(&self.endpoint.transports().heap)
                .inspect(|service| self.endpoint.services.add(service.clone()))
        })
    }

    pub(super) fn dispatcher(&self) -> Result<&Arc<Dispatcher>> {
        self.dispatcher.get_or_try_init(|| {
            let dispatcher = Arc::<Dispatcher>::default();
            self.endpoint.transports().network()?.serve(Some(dispatcher.clone()));
            Ok(dispatcher)
        })
    }

    /// Ends a wait for `peer` when it is ready, or has failed.
    pub(super) fn unless_failed(&self, peer: Peer, is_ready: bool) -> Option<Result<()>> {
        if is_ready { Some(Ok(())) } else { self.endpoint.peers().check(peer).err().map(Err) }
    }

    /// Serves other processes' commands, and makes no other progress.
    #[inline]
    pub(super) fn serve(&self) {
        self.target_service.get().map(|service| service.poll());
    }

    /// Completes the puts that other processes have left to this one.
    pub(super) fn drain(&self) {
        self.target_service.get().inspect(|service| service.drain());
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if self.dispatcher.take().is_some()
            && let Ok(network) = self.endpoint.transports().network()
        {
            network.serve(None);
        }
        if let Some(service) = self.target_service.take() {
            service.stop_helper();
            self.endpoint.services.remove(&(service as Arc<dyn Service>));
        }
    }
}
