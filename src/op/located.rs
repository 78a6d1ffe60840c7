//! MPI_MINLOC and MPI_MAXLOC.

use std::cmp::Ordering;

use super::wide::Extended;
use super::{Builtin, Kernel};
use crate::datatype::Predefined;

/// Whether the left pair is the result. Among equal values the lower index wins.
#[inline(always)]
fn left_wins(maximum: bool, values: Option<Ordering>, indices: Option<Ordering>) -> bool {
    match values {
        Some(Ordering::Equal) => indices == Some(Ordering::Less),
        _ => values == Some(if maximum { Ordering::Greater } else { Ordering::Less }),
    }
}

/// Touches no padding: after the last pair it may not be the caller's memory.
unsafe fn pairs<V: Copy + PartialOrd, I: Copy + PartialOrd, const MAXIMUM: bool, const PACKED: bool>(
    left: *const u8, right: *const u8, out: *mut u8, count: usize,
) {
    let index_at = if PACKED { size_of::<V>() } else { size_of::<V>().next_multiple_of(align_of::<I>()) };
    let stride = if PACKED { index_at + size_of::<I>() } else { size_of::<(V, I)>() };
    for at in (0..count).map(|pair| pair * stride) {
        // SAFETY: a kernel's caller gives `count` pairs at each address.
        unsafe {
            let read =
                |pair: *const u8| (pair.cast::<V>().read_unaligned(), pair.add(index_at).cast::<I>().read_unaligned());
            let (a, b) = (read(left.add(at)), read(right.add(at)));
            let (value, index) = if left_wins(MAXIMUM, a.0.partial_cmp(&b.0), a.1.partial_cmp(&b.1)) { a } else { b };
            out.add(at).cast::<V>().write_unaligned(value);
            out.add(at + index_at).cast::<I>().write_unaligned(index);
        }
    }
}

/// MPI_REPLACE (`LEFT`) and MPI_NO_OP.
unsafe fn choose<V, I, const LEFT: bool>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let from = if LEFT { left } else { right };
    let index_at = size_of::<V>().next_multiple_of(align_of::<I>());
    for at in (0..count).map(|pair| pair * size_of::<(V, I)>()) {
        // SAFETY: a kernel's caller gives `count` pairs at each address.
        unsafe {
            std::ptr::copy(from.add(at), out.add(at), size_of::<V>());
            std::ptr::copy(from.add(at + index_at), out.add(at + index_at), size_of::<I>());
        }
    }
}

fn of_pair<V: Copy + PartialOrd, I: Copy + PartialOrd>(op: Builtin, packed: bool) -> Option<Kernel> {
    Some(match (op, packed) {
        (Builtin::Minloc, false) => pairs::<V, I, false, false>,
        (Builtin::Minloc, true) => pairs::<V, I, false, true>,
        (Builtin::Maxloc, false) => pairs::<V, I, true, false>,
        (Builtin::Maxloc, true) => pairs::<V, I, true, true>,
        (Builtin::Replace, false) => choose::<V, I, true>,
        (Builtin::NoOp, false) => choose::<V, I, false>,
        _ => return None,
    })
}

pub(super) fn kernel(op: Builtin, pair: Predefined, packed: bool) -> Option<Kernel> {
    match pair {
        Predefined::FloatInt => of_pair::<f32, i32>(op, packed),
        Predefined::DoubleInt => of_pair::<f64, i32>(op, packed),
        Predefined::LongInt => of_pair::<i64, i32>(op, packed),
        Predefined::TwoInt | Predefined::TwoInteger => of_pair::<i32, i32>(op, packed),
        Predefined::TwoInteger8 => of_pair::<i64, i64>(op, packed),
        Predefined::ShortInt => of_pair::<i16, i32>(op, packed),
        Predefined::LongDoubleInt if cfg!(target_arch = "x86_64") => of_pair::<Extended, i32>(op, packed),
        Predefined::LongDoubleInt => of_pair::<super::wide::Quad, i32>(op, packed),
        Predefined::TwoReal => of_pair::<f32, f32>(op, packed),
        Predefined::TwoDoublePrecision => of_pair::<f64, f64>(op, packed),
        _ => None,
    }
}
