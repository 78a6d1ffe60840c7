//! Predefined operations whose result is in a GPU's memory.

use super::Builtin;
use crate::datatype::{Buffer, Format, Kind, Number, Predefined};
use crate::memory::device::{self, Arithmetic, Element};

/// `out = left op right`. Returns false, having done nothing, if no kernel of the device does that.
pub(super) fn combine(op: Builtin, basic: Predefined, [left, right, out]: [&Buffer; 3]) -> bool {
    let arithmetic = match op {
        Builtin::Sum => Arithmetic::Sum,
        Builtin::Prod => Arithmetic::Prod,
        Builtin::Min => Arithmetic::Min,
        Builtin::Max => Arithmetic::Max,
        Builtin::Band => Arithmetic::And,
        Builtin::Bor => Arithmetic::Or,
        Builtin::Bxor => Arithmetic::Xor,
        _ => return false,
    };
    let element = match basic.kind() {
        Kind::Integer(Number::Signed(4)) => Element::S32,
        Kind::Integer(Number::Signed(8)) => Element::S64,
        Kind::Integer(Number::Unsigned(4)) => Element::U32,
        Kind::Integer(Number::Unsigned(8)) => Element::U64,
        Kind::Real(Format::Single) => Element::F32,
        Kind::Real(Format::Double) => Element::F64,
        Kind::Complex(Format::Single) if op == Builtin::Sum => Element::F32,
        Kind::Complex(Format::Double) if op == Builtin::Sum => Element::F64,
        _ => return false,
    };
    let [Some(a), Some(b), Some(to)] = [left, right, out].map(Buffer::start_of_run) else { return false };
    // SAFETY: each is a run of at least the result's length, and the operation was checked against the type.
    out.is_on_device() && unsafe { device::combine(arithmetic, element, [a, b], to, out.bytes()) }
}
