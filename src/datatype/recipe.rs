//! A constructor call, kept as it was made.

use smallvec::SmallVec;

use super::Predefined;

/// `T` is the datatype, which in turn holds one of these.
#[derive(Clone, Debug, PartialEq)]
pub enum Constructor<T> {
    Dup(T),
    Contiguous { count: usize, of: T },
    Vector { count: usize, length: usize, stride: isize, unit: Unit, of: T },
    Indexed { lengths: Lengths, displacements: Vec<isize>, unit: Unit, of: T },
    Struct { lengths: Vec<usize>, displacements: Vec<isize>, of: Vec<T> },
    Subarray { dimensions: Slices, order: Order, of: T },
    Darray { size: usize, rank: usize, dimensions: Vec<Distributed>, order: Order, of: T },
    Resized { lower_bound: isize, extent: isize, of: T },
    Fortran(FortranKind),
}

/// What a stride or a displacement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Extents,
    Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lengths {
    Same(usize),
    Each(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

pub type Slices = SmallVec<[Slice; 3]>;

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Slice {
    pub size: usize,
    pub subsize: usize,
    pub start: usize,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Distributed {
    pub size: usize,
    pub distribution: Distribution,
    /// The block size, unless it is the default. It means nothing in a dimension that is not distributed.
    pub argument: Option<isize>,
    pub processes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    None,
    Block,
    Cyclic,
}

/// The arguments of Fortran's `selected_real_kind` or `selected_int_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FortranKind {
    Integer { range: i32 },
    Real { precision: Option<i32>, range: Option<i32> },
    Complex { precision: Option<i32>, range: Option<i32> },
}

impl FortranKind {
    /// The type that gfortran selects.
    pub fn selected(self) -> Option<Predefined> {
        use Predefined::*;
        const INTEGERS: [(i32, Predefined); 5] =
            [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];
        const FLOATS: [(i32, i32, Predefined, Predefined); 4] = [
            (6, 37, Real4, Complex8),
            (15, 307, Real8, Complex16),
            (18, 4931, LongDouble, CLongDoubleComplex),
            (33, 4931, Real16, Complex32),
        ];
        let float = |precision: Option<i32>, range: Option<i32>| {
            precision.or(range)?;
            FLOATS.into_iter().find(|kind| precision <= Some(kind.0) && range <= Some(kind.1))
        };
        match self {
            Self::Integer { range } => INTEGERS.into_iter().find(|kind| range <= kind.0).map(|kind| kind.1),
            Self::Real { precision, range } => float(precision, range).map(|kind| kind.2),
            Self::Complex { precision, range } => float(precision, range).map(|kind| kind.3),
        }
    }
}

macro_rules! ingredients {
    ($constructor:expr, $one:path, $none:expr) => {
        match $constructor {
            Self::Dup(of) | Self::Contiguous { of, .. } | Self::Vector { of, .. } | Self::Indexed { of, .. } => {
                $one(of)
            }
            Self::Subarray { of, .. } | Self::Darray { of, .. } | Self::Resized { of, .. } => $one(of),
            Self::Struct { of, .. } => of,
            Self::Fortran(_) => $none,
        }
    };
}

impl<T> Constructor<T> {
    /// The datatypes among the arguments.
    pub fn ingredients(&self) -> &[T] {
        ingredients!(self, std::slice::from_ref, &[])
    }

    pub(super) fn ingredients_mut(&mut self) -> &mut [T] {
        ingredients!(self, std::slice::from_mut, &mut [])
    }
}
