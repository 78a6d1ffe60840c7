//! The ways to a target. A new one implements [`RmaBackend`], and gets a variant and a case in [`Backend`].

pub mod active_message;
pub mod cma;
mod interface;
mod mapped;
pub mod rdma;

pub use interface::RmaBackend;
pub use mapped::Mapped;

use crate::sync::Shared;

pub enum Backend {
    Mapped(Mapped),
    Cma(Shared<cma::Origin>),
    ActiveMessage(active_message::Origin),
    Rdma(rdma::Origin),
}

impl std::ops::Deref for Backend {
    type Target = dyn RmaBackend;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Mapped(backend) => backend,
            Self::Cma(backend) => backend,
            Self::ActiveMessage(backend) => backend,
            Self::Rdma(backend) => backend,
        }
    }
}

impl Backend {
    /// The way for requests, if the target is on another node.
    #[inline(always)]
    pub fn messages(&self) -> Option<&active_message::Origin> {
        match self {
            Self::ActiveMessage(messages) | Self::Rdma(rdma::Origin { messages, .. }) => Some(messages),
            _ => None,
        }
    }

    /// The back end for loads and stores, if they reach the target's memory, or an attached region that `has_view`.
    #[inline(always)]
    pub fn mapped(&self, has_view: bool) -> Option<&Mapped> {
        match self {
            Self::Mapped(mapped) => Some(mapped),
            Self::Cma(origin) if has_view => Some(&origin.mapped),
            _ => None,
        }
    }
}
