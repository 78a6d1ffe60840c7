//! The ways to a target. A new one implements [`RmaBackend`], and gets a variant and a case in [`Backend`].

pub mod active_message;
pub mod cma;
mod interface;
mod mapped;

pub use interface::RmaBackend;
pub use mapped::Mapped;

pub enum Backend {
    Mapped(Mapped),
    Cma(Box<cma::Origin>),
    ActiveMessage(active_message::Origin),
}

impl std::ops::Deref for Backend {
    type Target = dyn RmaBackend;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Mapped(backend) => backend,
            Self::Cma(backend) => &**backend,
            Self::ActiveMessage(backend) => backend,
        }
    }
}

impl Backend {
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
