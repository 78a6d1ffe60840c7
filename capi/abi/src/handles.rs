//! Predefined handles, as the integers that Fortran sees. In C, Open MPI's are addresses of symbols instead.

use tercet::datatype::Predefined;
use tercet::op::Builtin;

use crate::Numbers;

macro_rules! handles {
    ($($name:ident: $c_type:ident = $($value:literal),+;)*) => {
        $(pub const $name: Numbers = Numbers([$($value),+]);)*
        /// Name, C type and value of all but the datatypes and operations.
        pub const OTHERS: &[(&str, &str, Numbers)] = &[$((stringify!($name), stringify!($c_type), $name)),*];
    };
}

handles! {
    MPI_OP_NULL: MPI_Op = 0x020, 0x18000000, 0;
    MPI_COMM_NULL: MPI_Comm = 0x100, 0x04000000, 2;
    MPI_COMM_WORLD: MPI_Comm = 0x101, 0x44000000, 0;
    MPI_COMM_SELF: MPI_Comm = 0x102, 0x44000001, 1;
    MPI_GROUP_NULL: MPI_Group = 0x108, 0x08000000, 0;
    MPI_GROUP_EMPTY: MPI_Group = 0x109, 0x48000000, 1;
    MPI_WIN_NULL: MPI_Win = 0x110, 0x20000000, 0;
    MPI_FILE_NULL: MPI_File = 0x118, 0x00000000, 0;
    MPI_SESSION_NULL: MPI_Session = 0x120, 0x38000000, 0;
    MPI_MESSAGE_NULL: MPI_Message = 0x128, 0x2c000000, 0;
    MPI_MESSAGE_NO_PROC: MPI_Message = 0x129, 0x6c000000, 1;
    MPI_INFO_NULL: MPI_Info = 0x130, 0x1c000000, 0;
    MPI_INFO_ENV: MPI_Info = 0x131, 0x5c000001, 1;
    MPI_ERRHANDLER_NULL: MPI_Errhandler = 0x140, 0x14000000, 0;
    MPI_ERRORS_ARE_FATAL: MPI_Errhandler = 0x141, 0x54000000, 1;
    MPI_ERRORS_ABORT: MPI_Errhandler = 0x142, 0x54000003, 3;
    MPI_ERRORS_RETURN: MPI_Errhandler = 0x143, 0x54000001, 2;
    MPI_REQUEST_NULL: MPI_Request = 0x180, 0x2c000000, 0;
    MPI_DATATYPE_NULL: MPI_Datatype = 0x200, 0x0c000000, 0;
}

pub const fn op(op: Builtin) -> Numbers {
    Numbers(match op {
        Builtin::Sum => [0x021, 0x58000003, 3],
        Builtin::Min => [0x022, 0x58000002, 2],
        Builtin::Max => [0x023, 0x58000001, 1],
        Builtin::Prod => [0x024, 0x58000004, 4],
        Builtin::Band => [0x028, 0x58000006, 6],
        Builtin::Bor => [0x029, 0x58000008, 8],
        Builtin::Bxor => [0x02a, 0x5800000a, 10],
        Builtin::Land => [0x030, 0x58000005, 5],
        Builtin::Lor => [0x031, 0x58000007, 7],
        Builtin::Lxor => [0x032, 0x58000009, 9],
        Builtin::Minloc => [0x038, 0x5800000b, 12],
        Builtin::Maxloc => [0x039, 0x5800000c, 11],
        Builtin::Replace => [0x03c, 0x5800000d, 13],
        Builtin::NoOp => [0x03d, 0x5800000e, 14],
    })
}

pub const fn datatype(datatype: Predefined) -> Numbers {
    Numbers(match datatype {
        Predefined::Aint => [0x201, 0x4c000843, 66],
        Predefined::Count => [0x202, 0x4c000845, 72],
        Predefined::Offset => [0x203, 0x4c000844, 67],
        Predefined::Packed => [0x207, 0x4c00010f, 2],
        Predefined::Short => [0x208, 0x4c000203, 37],
        Predefined::Int => [0x209, 0x4c000405, 39],
        Predefined::Long => [0x20a, 0x4c000807, 41],
        Predefined::LongLong => [0x20b, 0x4c000809, 43],
        Predefined::UnsignedShort => [0x20c, 0x4c000204, 38],
        Predefined::Unsigned => [0x20d, 0x4c000406, 40],
        Predefined::UnsignedLong => [0x20e, 0x4c000808, 42],
        Predefined::UnsignedLongLong => [0x20f, 0x4c000819, 44],
        Predefined::Float => [0x210, 0x4c00040a, 45],
        Predefined::CFloatComplex => [0x212, 0x4c000840, 69],
        Predefined::CxxFloatComplex => [0x213, 0x4c000834, 55],
        Predefined::Double => [0x214, 0x4c00080b, 46],
        Predefined::CDoubleComplex => [0x216, 0x4c001041, 70],
        Predefined::CxxDoubleComplex => [0x217, 0x4c001035, 56],
        Predefined::Logical => [0x218, 0x4c00041d, 6],
        Predefined::Integer => [0x219, 0x4c00041b, 7],
        Predefined::Real => [0x21a, 0x4c00041c, 13],
        Predefined::Complex => [0x21b, 0x4c00081e, 18],
        Predefined::DoublePrecision => [0x21c, 0x4c00081f, 17],
        Predefined::DoubleComplex => [0x21d, 0x4c001022, 22],
        Predefined::Character => [0x21e, 0x4c00011a, 5],
        Predefined::LongDouble => [0x220, 0x4c00100c, 47],
        Predefined::CLongDoubleComplex => [0x224, 0x4c002042, 71],
        Predefined::CxxLongDoubleComplex => [0x225, 0x4c002036, 57],
        Predefined::FloatInt => [0x228, 0x8c000000, 48],
        Predefined::DoubleInt => [0x229, 0x8c000001, 49],
        Predefined::LongInt => [0x22a, 0x8c000002, 51],
        Predefined::TwoInt => [0x22b, 0x4c000816, 52],
        Predefined::ShortInt => [0x22c, 0x8c000003, 53],
        Predefined::LongDoubleInt => [0x22d, 0x8c000004, 50],
        Predefined::TwoReal => [0x230, 0x4c000821, 23],
        Predefined::TwoDoublePrecision => [0x231, 0x4c001023, 24],
        Predefined::TwoInteger => [0x232, 0x4c000820, 25],
        Predefined::CBool => [0x238, 0x4c00013f, 68],
        Predefined::CxxBool => [0x239, 0x4c000133, 54],
        Predefined::Wchar => [0x23c, 0x4c00040e, 33],
        Predefined::Int8T => [0x240, 0x4c000137, 58],
        Predefined::Uint8T => [0x241, 0x4c00013b, 59],
        Predefined::Char => [0x243, 0x4c000101, 34],
        Predefined::SignedChar => [0x244, 0x4c000118, 36],
        Predefined::UnsignedChar => [0x245, 0x4c000102, 35],
        Predefined::Byte => [0x247, 0x4c00010d, 1],
        Predefined::Int16T => [0x248, 0x4c000238, 60],
        Predefined::Uint16T => [0x249, 0x4c00023c, 61],
        Predefined::Int32T => [0x250, 0x4c000439, 62],
        Predefined::Uint32T => [0x251, 0x4c00043d, 63],
        Predefined::Int64T => [0x258, 0x4c00083a, 64],
        Predefined::Uint64T => [0x259, 0x4c00083e, 65],
        Predefined::Logical1 => [0x2c0, 0x4c000147, 29],
        Predefined::Integer1 => [0x2c1, 0x4c00012d, 8],
        Predefined::Logical2 => [0x2c8, 0x4c000248, 30],
        Predefined::Integer2 => [0x2c9, 0x4c00022f, 9],
        Predefined::Real2 => [0x2ca, 0x4c000226, 28],
        Predefined::Logical4 => [0x2d0, 0x4c000449, 31],
        Predefined::Integer4 => [0x2d1, 0x4c000430, 10],
        Predefined::Real4 => [0x2d2, 0x4c000427, 14],
        Predefined::Complex4 => [0x2d3, 0x4c00042e, 73],
        Predefined::Logical8 => [0x2d8, 0x4c00084a, 32],
        Predefined::Integer8 => [0x2d9, 0x4c000831, 11],
        Predefined::Real8 => [0x2da, 0x4c000829, 15],
        Predefined::Complex8 => [0x2db, 0x4c000828, 19],
        Predefined::Logical16 => [0x2e0, 0x4c00104b, 74],
        Predefined::Integer16 => [0x2e1, 0x4c001032, 12],
        Predefined::Real16 => [0x2e2, 0x4c00102b, 16],
        Predefined::Complex16 => [0x2e3, 0x4c00102a, 20],
        Predefined::Complex32 => [0x2eb, 0x4c00202c, 21],
        Predefined::Float16 => [0x24a, 0x4c000246, 76],
        // Fortran's MPI_2INTEGER where default integers have 8 bytes.
        Predefined::TwoInteger8 => [0x233, 0x4c00104c, 77],
        Predefined::Lb => [0x204, 0x4c000010, 4],
        Predefined::Ub => [0x205, 0x4c000011, 3],
    })
}
