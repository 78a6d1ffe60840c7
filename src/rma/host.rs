//! What all windows of a process share.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::far::Exchange;
use super::private::Office;
use crate::error::Result;
use crate::group::Peer;
use crate::heap::{Heap, Place, View};
use crate::p2p::Endpoint;
use crate::progress::Service;
use crate::sync::{Lock, Shared};

pub struct Host {
    /// Opened with the first window over private memory.
    office: OnceCell<Arc<Office>>,
    /// Opened with the first window or file that spans nodes.
    exchange: OnceCell<Arc<Exchange>>,
    opening: Lock<()>,
    endpoint: Shared<Endpoint>,
}

impl Host {
    pub fn new(endpoint: &Shared<Endpoint>) -> Shared<Self> {
        Shared::new(Self {
            office: OnceCell::new(),
            exchange: OnceCell::new(),
            opening: Lock::new(()),
            endpoint: endpoint.clone(),
        })
    }

    #[inline]
    pub(super) fn endpoint(&self) -> &Shared<Endpoint> {
        &self.endpoint
    }

    #[inline]
    pub fn heap(&self) -> &Heap {
        &self.endpoint.heap
    }

    pub(super) fn office(&self) -> Result<&Arc<Office>> {
        let _guard = self.opening.lock();
        self.office
            .get_or_try_init(|| Office::open(self.heap()).inspect(|office| self.endpoint.add_service(office.clone())))
    }

    pub(super) fn exchange(&self) -> Result<&Arc<Exchange>> {
        let _guard = self.opening.lock();
        self.exchange.get_or_try_init(|| {
            let exchange = Arc::<Exchange>::default();
            self.endpoint.network()?.serve(Some(exchange.clone()));
            Ok(exchange)
        })
    }

    /// Serves other processes' orders, and makes no other progress.
    #[inline]
    pub(super) fn serve(&self) {
        if let Some(office) = self.office.get() {
            office.poll();
        }
    }

    pub(super) fn view(&self, peer: Peer, place: Place) -> Result<View> {
        self.endpoint.view(peer, place)
    }

    /// The address here of a place in any process's heap, and what keeps it mapped.
    pub(super) fn map(&self, peer: Peer, place: Place) -> Result<(usize, Option<View>)> {
        if peer == self.endpoint.me() {
            return Ok((self.heap().address_of(place), None));
        }
        self.view(peer, place).map(|view| (view.address(), Some(view)))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if self.exchange.take().is_some()
            && let Ok(network) = self.endpoint.network()
        {
            network.serve(None);
        }
        if let Some(office) = self.office.take() {
            office.dismiss_helper();
            self.endpoint.remove_service(&(office as Arc<dyn Service>));
        }
    }
}
