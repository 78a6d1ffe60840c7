//! Which kernel serves which operation on which type.

use std::sync::OnceLock;

use half::f16;

use super::element::{self, Arithmetic, Bits, Complex, Truth};
use super::loops::{Instructions, Kernel};
use super::wide::{Extended, Quad};
use super::{Builtin, located};
use crate::datatype::{Format, Kind, Number, Predefined};

/// The kernel for arrays as they lie in memory, if the operation applies to the type.
#[inline]
pub(super) fn kernel(op: Builtin, basic: Predefined) -> Option<Kernel> {
    select(op, basic, false, Instructions::best())
}

/// The kernel for packed data. It differs from [`kernel`] only for pairs with padding.
#[inline(always)]
pub fn packed_kernel(op: Builtin, basic: Predefined) -> Option<Kernel> {
    Chosen::of(op, basic).map(|chosen| chosen.packed)
}

/// An operation on a type with its packed kernel, looked for once.
pub struct Chosen {
    pub op: Builtin,
    pub basic: Predefined,
    pub packed: Kernel,
    /// Processors do that in one atomic instruction.
    pub adds_integers: bool,
}

impl Chosen {
    #[inline(always)]
    pub fn of(op: Builtin, basic: Predefined) -> Option<&'static Self> {
        type Row = [OnceLock<Option<Chosen>>; Builtin::ALL.len()];
        static ALL: [Row; Predefined::ALL.len()] = [const { [const { OnceLock::new() }; _] }; _];
        let choose = move || {
            let adds_integers = op == Builtin::Sum && matches!(basic.kind(), Kind::Integer(_));
            select(op, basic, true, Instructions::best()).map(|packed| Self { op, basic, packed, adds_integers })
        };
        ALL[basic as usize][op as usize].get_or_init(choose).as_ref()
    }
}

pub(super) fn select(op: Builtin, basic: Predefined, packed: bool, set: Instructions) -> Option<Kernel> {
    use Builtin::*;
    match (op, basic.kind()) {
        // Programs written for MPICH may apply the logical operations to reals.
        (Sum | Prod | Min | Max | Land | Lor | Lxor, Kind::Real(format)) => match format {
            Format::Half => real::<f16>(op, set),
            Format::Single => real::<f32>(op, set),
            Format::Double => real::<f64>(op, set),
            Format::Extended => real::<Extended>(op, set),
            Format::Quad => real::<Quad>(op, set),
        },
        (Sum | Prod, Kind::Complex(format)) => match format {
            Format::Half => arithmetic::<Complex<f16>>(op, set),
            Format::Single => arithmetic::<Complex<f32>>(op, set),
            Format::Double => arithmetic::<Complex<f64>>(op, set),
            Format::Extended => arithmetic::<Complex<Extended>>(op, set),
            Format::Quad => arithmetic::<Complex<Quad>>(op, set),
        },
        (Replace | NoOp, Kind::Pair(..)) if !packed => located::kernel(op, basic, packed),
        (Replace, _) => choice::<true>(basic.size()),
        (NoOp, _) => choice::<false>(basic.size()),
        (Min | Max, Kind::Integer(Number::Signed(bytes))) => match bytes {
            1 => ordered::<i8>(op, set),
            2 => ordered::<i16>(op, set),
            4 => ordered::<i32>(op, set),
            8 => ordered::<i64>(op, set),
            _ => ordered::<i128>(op, set),
        },
        (_, Kind::Integer(_)) | (Land | Lor | Lxor, Kind::Logical(_)) | (Band | Bor | Bxor, Kind::Byte) => {
            match basic.size() {
                1 => unsigned::<u8>(op, set),
                2 => unsigned::<u16>(op, set),
                4 => unsigned::<u32>(op, set),
                8 => unsigned::<u64>(op, set),
                _ => unsigned::<u128>(op, set),
            }
        }
        (Minloc | Maxloc, _) => located::kernel(op, basic, packed),
        _ => None,
    }
}

fn arithmetic<T: Arithmetic>(op: Builtin, set: Instructions) -> Option<Kernel> {
    match op {
        Builtin::Sum => Some(set.kernel::<T, element::Sum>()),
        Builtin::Prod => Some(set.kernel::<T, element::Prod>()),
        _ => None,
    }
}

fn ordered<T: Copy + PartialOrd>(op: Builtin, set: Instructions) -> Option<Kernel> {
    match op {
        Builtin::Min => Some(set.kernel::<T, element::Min>()),
        Builtin::Max => Some(set.kernel::<T, element::Max>()),
        _ => None,
    }
}

fn real<T: Arithmetic + PartialOrd + Truth>(op: Builtin, set: Instructions) -> Option<Kernel> {
    match op {
        Builtin::Land => Some(set.kernel::<T, element::Land>()),
        Builtin::Lor => Some(set.kernel::<T, element::Lor>()),
        Builtin::Lxor => Some(set.kernel::<T, element::Lxor>()),
        Builtin::Min | Builtin::Max => ordered::<T>(op, set),
        _ => arithmetic::<T>(op, set),
    }
}

fn unsigned<T: Arithmetic + PartialOrd + Truth + Bits>(op: Builtin, set: Instructions) -> Option<Kernel> {
    match op {
        Builtin::Band => Some(set.kernel::<T, element::Band>()),
        Builtin::Bor => Some(set.kernel::<T, element::Bor>()),
        Builtin::Bxor => Some(set.kernel::<T, element::Bxor>()),
        _ => real::<T>(op, set),
    }
}

fn choice<const LEFT: bool>(size: usize) -> Option<Kernel> {
    unsafe fn copy<const LEFT: bool, const SIZE: usize>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        let from = if LEFT { left } else { right };
        if from != out {
            // SAFETY: a kernel's caller gives `count` elements at each address.
            unsafe { crate::platform::bulk::copy(from, out, count * SIZE) }
        }
    }
    Some(match size {
        1 => copy::<LEFT, 1>,
        2 => copy::<LEFT, 2>,
        4 => copy::<LEFT, 4>,
        6 => copy::<LEFT, 6>,
        8 => copy::<LEFT, 8>,
        12 => copy::<LEFT, 12>,
        16 => copy::<LEFT, 16>,
        20 => copy::<LEFT, 20>,
        32 => copy::<LEFT, 32>,
        _ => return None,
    })
}
