//! The 32-bit name of an object that the program made.

const DYNAMIC: u32 = 1 << 31;
const KIND_SHIFT: u32 = 27;
const GENERATION_SHIFT: u32 = 22;

/// Numbered from 2, since MPICH's pair types (0x8c00000x) would read as kind 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Kind {
    Communicator = 2,
    Group,
    Datatype,
    Op,
    Request,
    Message,
    Window,
    File,
    Session,
    Keyval,
    Info,
    ErrorHandler,
    Tool,
}

/// A set top bit, which no ABI's predefined handles of these kinds have, then kind, generation and index.
/// It is also MPICH's `int` and Fortran's `INTEGER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Handle(pub u32);

impl Handle {
    pub(super) const INDICES: u32 = 1 << GENERATION_SHIFT;
    const GENERATIONS: u32 = 1 << (KIND_SHIFT - GENERATION_SHIFT);

    #[inline(always)]
    pub(super) fn new(kind: Kind, generation: u8, index: u32) -> Self {
        let generation = u32::from(generation) % Self::GENERATIONS;
        Self(DYNAMIC | (kind as u32) << KIND_SHIFT | generation << GENERATION_SHIFT | index)
    }

    /// A handle that no table hands out.
    pub const fn reserved(kind: Kind) -> Self {
        Self(DYNAMIC | (kind as u32) << KIND_SHIFT | (Self::INDICES - 1))
    }

    /// Whether a table of `kind` could have made this handle.
    #[inline(always)]
    pub fn is(self, kind: Kind) -> bool {
        self.0 >> KIND_SHIFT == DYNAMIC >> KIND_SHIFT | kind as u32
    }

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.0 % Self::INDICES
    }

    #[inline(always)]
    pub(super) fn next_generation(self) -> Self {
        let mask = (Self::GENERATIONS - 1) << GENERATION_SHIFT;
        Self(self.0 & !mask | self.0.wrapping_add(1 << GENERATION_SHIFT) & mask)
    }
}
