use fastrand::Rng;
use rustc_apfloat::{Float, ieee};

use super::kernels::kernel;
use super::loops::Instructions;
use super::*;
use crate::datatype::tests::Memory;
use crate::datatype::{Buffer, Datatype, Format, Kind, Number, Predefined, Recipe, Unit};

fn bits<F: Float>(value: i32) -> u128 {
    F::from_i128(value.into()).value.to_bits()
}

/// Small numbers, which every format holds exactly.
fn encode(kind: Kind, size: usize, value: i32) -> Vec<u8> {
    let bits = match kind {
        Kind::Real(Format::Half) => bits::<ieee::Half>(value),
        Kind::Real(Format::Single) => bits::<ieee::Single>(value),
        Kind::Real(Format::Double) => bits::<ieee::Double>(value),
        Kind::Real(Format::Extended) => bits::<ieee::X87DoubleExtended>(value),
        Kind::Real(Format::Quad) => bits::<ieee::Quad>(value),
        _ => i128::from(value) as u128,
    };
    bits.to_le_bytes()[..size].to_vec()
}

fn model(op: Builtin, a: i32, b: i32, unsigned: bool) -> i32 {
    let less = if unsigned { (a as u32) < b as u32 } else { a < b };
    match op {
        Builtin::Sum => a + b,
        Builtin::Prod => a * b,
        Builtin::Min | Builtin::Max => [b, a][usize::from(less == (op == Builtin::Min))],
        Builtin::Band => a & b,
        Builtin::Bor => a | b,
        Builtin::Bxor => a ^ b,
        Builtin::Land => (a != 0 && b != 0).into(),
        Builtin::Lor => (a != 0 || b != 0).into(),
        Builtin::Lxor => ((a != 0) != (b != 0)).into(),
        Builtin::Replace => a,
        _ => b,
    }
}

fn instruction_sets() -> Vec<Instructions> {
    let mut sets = vec![Instructions::Portable];
    #[cfg(target_arch = "x86_64")]
    sets.extend([Instructions::Avx2, Instructions::Avx512].into_iter().filter(|&set| set <= Instructions::widest()));
    sets
}

#[test]
fn every_kernel_on_single_numbers_matches_the_model_unaligned_and_in_place() {
    let mut random = Rng::with_seed(7);
    let mut tried = 0;
    for (&op, &basic) in Builtin::ALL.iter().flat_map(|op| Predefined::ALL.iter().map(move |basic| (op, basic))) {
        let (kind, size) = (basic.kind(), basic.size());
        if matches!(kind, Kind::Pair(..) | Kind::Complex(_)) {
            continue;
        }
        // A product with zero would have a sign.
        let mut number = || Some(random.i32(-3..4)).filter(|&n| n != 0 || op != Builtin::Prod).unwrap_or(1);
        let operands: Vec<_> = (0..200 / size.max(1)).map(|_| (number(), number())).collect();
        let array = |value: &dyn Fn(i32, i32) -> i32| -> Vec<u8> {
            [0].into_iter().chain(operands.iter().flat_map(|&(a, b)| encode(kind, size, value(a, b)))).collect()
        };
        let expected = array(&|a, b| model(op, a, b, matches!(kind, Kind::Integer(Number::Unsigned(_)))));
        for kernel in instruction_sets().into_iter().filter_map(|set| kernels::select(op, basic, false, set)) {
            let mut arrays = [array(&|a, _| a), array(&|_, b| b), array(&|_, _| 9)];
            let (addresses, out) = (arrays.each_mut().map(|array| array[1..].as_mut_ptr()), random.usize(..3));
            // SAFETY: each array holds that many elements after its first byte.
            unsafe { kernel(addresses[0], addresses[1], addresses[out], operands.len()) };
            assert_eq!(arrays[out], expected, "{op:?} on {basic:?}");
            tried += 1;
        }
    }
    assert!(tried > 400);
}

fn filled(count: usize, datatype: &Datatype, packed: &[u8]) -> Memory {
    let memory = Memory::new(count, datatype);
    memory.buffer().fill_from(packed);
    memory
}

fn applied(op: Builtin, count: usize, datatype: &Datatype, input: &[u8], inout: &[u8]) -> Vec<u8> {
    let inout = filled(count, datatype, inout);
    Reduction::builtin(op, datatype).unwrap().apply(filled(count, datatype, input).buffer(), inout.buffer());
    inout.buffer().to_vec()
}

#[test]
fn complex_numbers_multiply_in_every_format() {
    for &basic in Predefined::ALL {
        let Kind::Complex(format) = basic.kind() else { continue };
        let array = |parts: [i32; 2]| parts.map(|n| encode(Kind::Real(format), format.size(), n)).concat().repeat(40);
        assert_eq!(applied(Builtin::Prod, 40, &basic.into(), &array([1, 2]), &array([3, 4])), array([-5, 10]));
        assert_eq!(applied(Builtin::Sum, 40, &basic.into(), &array([1, 2]), &array([3, 4])), array([4, 6]));
        assert!(kernel(Builtin::Max, basic).is_none());
    }
}

#[test]
fn located_extremes_prefer_the_lower_index_in_any_layout() {
    let named = Predefined::ALL.iter().filter_map(|&pair| match pair.kind() {
        Kind::Pair(value, index) => Some((Datatype::from(pair), value, index)),
        _ => None,
    });
    for (pair, value, index) in named {
        let one = |(a, b)| [encode(value.kind(), value.size(), a), encode(index.kind(), index.size(), b)].concat();
        let array = |pairs: [(i32, i32); 4]| pairs.map(one).concat();
        let (input, inout) = (array([(-1, 1), (5, 1), (2, 1), (2, 7)]), array([(3, 4), (3, 4), (2, 4), (2, 4)]));
        let strided = Recipe::Vector { count: 2, length: 2, stride: 3, unit: Unit::Extents, of: pair.clone() };
        for (count, datatype) in [(4, pair), (1, Datatype::new(strided).unwrap())] {
            let result = |op| applied(op, count, &datatype, &input, &inout);
            assert_eq!(result(Builtin::Minloc), array([(-1, 1), (3, 4), (2, 1), (2, 4)]));
            assert_eq!(result(Builtin::Maxloc), array([(3, 4), (5, 1), (2, 1), (2, 4)]));
        }
    }
}

#[test]
fn a_users_operation_keeps_its_order_wherever_the_result_goes() {
    let subtract = |input: &Buffer, inout: &Buffer| {
        let differences = input.to_vec().into_iter().zip(inout.to_vec()).map(|(a, b)| a - b);
        inout.fill_from(&differences.collect::<Vec<_>>());
    };
    const COUNT: usize = 40_000;
    for out in 0..3 {
        let arrays = [9, 2, 0].map(|byte| filled(COUNT, &Predefined::Byte.into(), &[byte; COUNT]));
        Reduction::user(subtract, false).combine(arrays[0].buffer(), arrays[1].buffer(), arrays[out].buffer());
        assert_eq!(arrays[out].buffer().to_vec(), [7; COUNT]);
    }
}

#[test]
fn the_padding_of_a_long_double_is_no_part_of_its_value() {
    let number = |value| encode(Kind::Real(Format::LONG_DOUBLE), 16, value);
    let mut padded = number(2);
    if Format::LONG_DOUBLE == Format::Extended {
        padded[10..].fill(0xa5);
    }
    assert_eq!(applied(Builtin::Sum, 1, &Predefined::LongDouble.into(), &padded, &padded), number(4));
}

#[test]
#[should_panic = "shorter than the result"]
fn a_short_operand_is_not_read_past_its_end() {
    let [short, long] = [1, 2].map(|count| Memory::new(count, &Predefined::Int.into()));
    Reduction::builtin(Builtin::Sum, &Predefined::Int.into()).unwrap().apply(short.buffer(), long.buffer());
}
