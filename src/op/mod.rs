//! Reduction operations: vector kernels chosen for the processor at run time, and the user's own functions.

mod element;
mod kernels;
mod located;
mod loops;
mod on_device;
mod reduction;
mod wide;

pub use kernels::{Chosen, packed_kernel};
pub use loops::Kernel;
pub use reduction::Reduction;

macro_rules! builtins {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum Builtin { $($variant),* }

        impl Builtin {
            /// In the order of the discriminants.
            pub const ALL: &[Builtin] = &[$(Builtin::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => concat!("MPI_", $name)),* }
            }
        }
    };
}

builtins! {
    Sum "SUM",
    Min "MIN",
    Max "MAX",
    Prod "PROD",
    Band "BAND",
    Bor "BOR",
    Bxor "BXOR",
    Land "LAND",
    Lor "LOR",
    Lxor "LXOR",
    Minloc "MINLOC",
    Maxloc "MAXLOC",
    Replace "REPLACE",
    NoOp "NO_OP",
}

impl Builtin {
    /// The two that do not are for one-sided calls only.
    #[inline]
    pub fn commutes(self) -> bool {
        !matches!(self, Self::Replace | Self::NoOp)
    }
}

#[cfg(test)]
mod tests;
