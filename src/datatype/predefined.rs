//! The named datatypes, and what their bytes mean.

use super::float::Format;

/// How one number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Two's complement, of this many bytes.
    Signed(u8),
    Unsigned(u8),
    Float(Format),
}

impl Number {
    pub const fn size(self) -> usize {
        match self {
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes as usize,
            Self::Float(format) => format.size(),
        }
    }
}

/// The standard's groups of types, which decide the reductions that apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer(Number),
    Real(Format),
    Complex(Format),
    Logical(u8),
    Byte,
    /// Data of this many bytes that no arithmetic applies to.
    Opaque(u8),
    /// A value and its index, laid out like a C struct.
    Pair(Predefined, Predefined),
    /// MPI-1's bound markers, which hold no data.
    Marker,
}

macro_rules! predefined {
    ($($variant:ident $name:literal $kind:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Predefined { $($variant),* }

        impl Predefined {
            /// In the order of the discriminants.
            pub const ALL: &[Predefined] = &[$(Predefined::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => concat!("MPI_", $name)),* }
            }

            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => $kind),* }
            }
        }
    };
}

const fn signed(bytes: u8) -> Kind {
    Kind::Integer(Number::Signed(bytes))
}

const fn unsigned(bytes: u8) -> Kind {
    Kind::Integer(Number::Unsigned(bytes))
}

predefined! {
    Aint "AINT" signed(8),
    Count "COUNT" signed(8),
    Offset "OFFSET" signed(8),
    Packed "PACKED" Kind::Opaque(1),
    Short "SHORT" signed(2),
    Int "INT" signed(4),
    Long "LONG" signed(8),
    LongLong "LONG_LONG" signed(8),
    UnsignedShort "UNSIGNED_SHORT" unsigned(2),
    Unsigned "UNSIGNED" unsigned(4),
    UnsignedLong "UNSIGNED_LONG" unsigned(8),
    UnsignedLongLong "UNSIGNED_LONG_LONG" unsigned(8),
    Float "FLOAT" Kind::Real(Format::Single),
    CFloatComplex "C_FLOAT_COMPLEX" Kind::Complex(Format::Single),
    CxxFloatComplex "CXX_FLOAT_COMPLEX" Kind::Complex(Format::Single),
    Double "DOUBLE" Kind::Real(Format::Double),
    CDoubleComplex "C_DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    CxxDoubleComplex "CXX_DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    Logical "LOGICAL" Kind::Logical(4),
    Integer "INTEGER" signed(4),
    Real "REAL" Kind::Real(Format::Single),
    Complex "COMPLEX" Kind::Complex(Format::Single),
    DoublePrecision "DOUBLE_PRECISION" Kind::Real(Format::Double),
    DoubleComplex "DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    Character "CHARACTER" unsigned(1),
    LongDouble "LONG_DOUBLE" Kind::Real(Format::LONG_DOUBLE),
    CLongDoubleComplex "C_LONG_DOUBLE_COMPLEX" Kind::Complex(Format::LONG_DOUBLE),
    CxxLongDoubleComplex "CXX_LONG_DOUBLE_COMPLEX" Kind::Complex(Format::LONG_DOUBLE),
    FloatInt "FLOAT_INT" Kind::Pair(Self::Float, Self::Int),
    DoubleInt "DOUBLE_INT" Kind::Pair(Self::Double, Self::Int),
    LongInt "LONG_INT" Kind::Pair(Self::Long, Self::Int),
    TwoInt "2INT" Kind::Pair(Self::Int, Self::Int),
    ShortInt "SHORT_INT" Kind::Pair(Self::Short, Self::Int),
    LongDoubleInt "LONG_DOUBLE_INT" Kind::Pair(Self::LongDouble, Self::Int),
    TwoReal "2REAL" Kind::Pair(Self::Real, Self::Real),
    TwoDoublePrecision "2DOUBLE_PRECISION" Kind::Pair(Self::DoublePrecision, Self::DoublePrecision),
    TwoInteger "2INTEGER" Kind::Pair(Self::Integer, Self::Integer),
    CBool "C_BOOL" Kind::Logical(1),
    CxxBool "CXX_BOOL" Kind::Logical(1),
    Wchar "WCHAR" Kind::Opaque(4),
    Int8T "INT8_T" signed(1),
    Uint8T "UINT8_T" unsigned(1),
    Char "CHAR" if std::ffi::c_char::MIN == 0 { unsigned(1) } else { signed(1) },
    SignedChar "SIGNED_CHAR" signed(1),
    UnsignedChar "UNSIGNED_CHAR" unsigned(1),
    Byte "BYTE" Kind::Byte,
    Int16T "INT16_T" signed(2),
    Uint16T "UINT16_T" unsigned(2),
    Int32T "INT32_T" signed(4),
    Uint32T "UINT32_T" unsigned(4),
    Int64T "INT64_T" signed(8),
    Uint64T "UINT64_T" unsigned(8),
    Logical1 "LOGICAL1" Kind::Logical(1),
    Integer1 "INTEGER1" signed(1),
    Logical2 "LOGICAL2" Kind::Logical(2),
    Integer2 "INTEGER2" signed(2),
    Real2 "REAL2" Kind::Real(Format::Half),
    Logical4 "LOGICAL4" Kind::Logical(4),
    Integer4 "INTEGER4" signed(4),
    Real4 "REAL4" Kind::Real(Format::Single),
    Complex4 "COMPLEX4" Kind::Complex(Format::Half),
    Logical8 "LOGICAL8" Kind::Logical(8),
    Integer8 "INTEGER8" signed(8),
    Real8 "REAL8" Kind::Real(Format::Double),
    Complex8 "COMPLEX8" Kind::Complex(Format::Single),
    Logical16 "LOGICAL16" Kind::Logical(16),
    Integer16 "INTEGER16" signed(16),
    Real16 "REAL16" Kind::Real(Format::Quad),
    Complex16 "COMPLEX16" Kind::Complex(Format::Double),
    Complex32 "COMPLEX32" Kind::Complex(Format::Quad),
    Lb "LB" Kind::Marker,
    Ub "UB" Kind::Marker,
}

impl Predefined {
    /// Bytes of data, without a pair's padding.
    #[inline]
    pub fn size(self) -> usize {
        super::shape::Shape::of(self).size
    }

    /// The distance between neighbours in an array.
    #[inline]
    pub fn extent(self) -> usize {
        super::shape::Shape::of(self).extent as usize
    }

    /// The named pair of these two types.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|pair| pair.kind() == Kind::Pair(value, index))
    }
}
