//! The named datatypes, and what their bytes mean.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    Single,
    Double,
    /// The x87's 80 bits, stored in 16 bytes.
    Extended,
    Quad,
}

impl Format {
    /// C's `long double`.
    pub const LONG_DOUBLE: Self = if cfg!(target_arch = "x86_64") { Self::Extended } else { Self::Quad };
    /// The bits of an [`Format::Extended`] that are not padding.
    pub const EXTENDED_BITS: u128 = (1 << 80) - 1;

    pub const fn size(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::Extended | Self::Quad => 16,
        }
    }
}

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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum Predefined { $($variant),* }

        impl Predefined {
            /// In the order of the discriminants.
            pub const ALL: &[Predefined] = &[$(Predefined::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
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
    Aint "MPI_AINT" signed(8),
    Count "MPI_COUNT" signed(8),
    Offset "MPI_OFFSET" signed(8),
    Packed "MPI_PACKED" Kind::Opaque(1),
    Short "MPI_SHORT" signed(2),
    Int "MPI_INT" signed(4),
    Long "MPI_LONG" signed(8),
    LongLong "MPI_LONG_LONG" signed(8),
    UnsignedShort "MPI_UNSIGNED_SHORT" unsigned(2),
    Unsigned "MPI_UNSIGNED" unsigned(4),
    UnsignedLong "MPI_UNSIGNED_LONG" unsigned(8),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" unsigned(8),
    Float "MPI_FLOAT" Kind::Real(Format::Single),
    CFloatComplex "MPI_C_FLOAT_COMPLEX" Kind::Complex(Format::Single),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Kind::Complex(Format::Single),
    Double "MPI_DOUBLE" Kind::Real(Format::Double),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    Logical "MPI_LOGICAL" Kind::Logical(4),
    Integer "MPI_INTEGER" signed(4),
    Real "MPI_REAL" Kind::Real(Format::Single),
    Complex "MPI_COMPLEX" Kind::Complex(Format::Single),
    DoublePrecision "MPI_DOUBLE_PRECISION" Kind::Real(Format::Double),
    DoubleComplex "MPI_DOUBLE_COMPLEX" Kind::Complex(Format::Double),
    Character "MPI_CHARACTER" unsigned(1),
    LongDouble "MPI_LONG_DOUBLE" Kind::Real(Format::LONG_DOUBLE),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Kind::Complex(Format::LONG_DOUBLE),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Kind::Complex(Format::LONG_DOUBLE),
    FloatInt "MPI_FLOAT_INT" Kind::Pair(Self::Float, Self::Int),
    DoubleInt "MPI_DOUBLE_INT" Kind::Pair(Self::Double, Self::Int),
    LongInt "MPI_LONG_INT" Kind::Pair(Self::Long, Self::Int),
    TwoInt "MPI_2INT" Kind::Pair(Self::Int, Self::Int),
    ShortInt "MPI_SHORT_INT" Kind::Pair(Self::Short, Self::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Kind::Pair(Self::LongDouble, Self::Int),
    TwoReal "MPI_2REAL" Kind::Pair(Self::Real, Self::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Kind::Pair(Self::DoublePrecision, Self::DoublePrecision),
    TwoInteger "MPI_2INTEGER" Kind::Pair(Self::Integer, Self::Integer),
    CBool "MPI_C_BOOL" Kind::Logical(1),
    CxxBool "MPI_CXX_BOOL" Kind::Logical(1),
    Wchar "MPI_WCHAR" Kind::Opaque(4),
    Int8T "MPI_INT8_T" signed(1),
    Uint8T "MPI_UINT8_T" unsigned(1),
    Char "MPI_CHAR" if std::ffi::c_char::MIN == 0 { unsigned(1) } else { signed(1) },
    SignedChar "MPI_SIGNED_CHAR" signed(1),
    UnsignedChar "MPI_UNSIGNED_CHAR" unsigned(1),
    Byte "MPI_BYTE" Kind::Byte,
    Int16T "MPI_INT16_T" signed(2),
    Uint16T "MPI_UINT16_T" unsigned(2),
    Int32T "MPI_INT32_T" signed(4),
    Uint32T "MPI_UINT32_T" unsigned(4),
    Int64T "MPI_INT64_T" signed(8),
    Uint64T "MPI_UINT64_T" unsigned(8),
    Logical1 "MPI_LOGICAL1" Kind::Logical(1),
    Integer1 "MPI_INTEGER1" signed(1),
    Logical2 "MPI_LOGICAL2" Kind::Logical(2),
    Integer2 "MPI_INTEGER2" signed(2),
    Real2 "MPI_REAL2" Kind::Real(Format::Half),
    Logical4 "MPI_LOGICAL4" Kind::Logical(4),
    Integer4 "MPI_INTEGER4" signed(4),
    Real4 "MPI_REAL4" Kind::Real(Format::Single),
    Complex4 "MPI_COMPLEX4" Kind::Complex(Format::Half),
    Logical8 "MPI_LOGICAL8" Kind::Logical(8),
    Integer8 "MPI_INTEGER8" signed(8),
    Real8 "MPI_REAL8" Kind::Real(Format::Double),
    Complex8 "MPI_COMPLEX8" Kind::Complex(Format::Single),
    Logical16 "MPI_LOGICAL16" Kind::Logical(16),
    Integer16 "MPI_INTEGER16" signed(16),
    Real16 "MPI_REAL16" Kind::Real(Format::Quad),
    Complex16 "MPI_COMPLEX16" Kind::Complex(Format::Double),
    Complex32 "MPI_COMPLEX32" Kind::Complex(Format::Quad),
    Float16 "MPIX_C_FLOAT16" Kind::Real(Format::Half),
    Lb "MPI_LB" Kind::Marker,
    Ub "MPI_UB" Kind::Marker,
    TwoInteger8 "MPIX_2INTEGER8" Kind::Pair(Self::Integer8, Self::Integer8),
}

impl Predefined {
    /// The named pair of these two types.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|pair| pair.kind() == Kind::Pair(value, index))
    }
}
