//! The handle types, and the predefined handles.

use tercet::datatype::Predefined;
use tercet::error::{Class, Error};
use tercet::object::{Handle, Kind};
use tercet::op::Builtin;
use tercet_abi::Abi;
use tercet_abi::handles as numbers;

use crate::abi::{ABI, RawFile, RawHandle};

/// A handle as a C program holds it.
pub trait Named: Copy + PartialEq + Send + Sync + 'static {
    const KIND: Kind;
    const NULL: Self;
    const NULL_NAME: &str;
    /// What such an object is called in messages.
    const NOUN: &str;
    const CLASS: Class;

    /// Fortran's handle.
    fn to_int(self) -> i32;
    fn from_int(number: i32) -> Self;

    /// The handle's bits, for code that only passes it on.
    fn address(self) -> usize;
    fn from_address(address: usize) -> Self;

    #[inline(always)]
    fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// The place in a table, unless the handle is predefined or of another kind.
    #[inline(always)]
    fn dynamic(self) -> Option<Handle> {
        Some(Handle(self.to_int() as u32)).filter(|handle| handle.is(Self::KIND))
    }

    #[inline(always)]
    fn from_handle(handle: Handle) -> Self {
        Self::from_int(handle.0 as i32)
    }

    /// The error for a handle that names no object.
    #[cold]
    fn invalid(self) -> Error {
        let (noun, address) = (Self::NOUN, self.address());
        if self.is_null() {
            Error::new(Self::CLASS, format_args!("the {noun} is {}", Self::NULL_NAME))
        } else if self.dynamic().is_some() {
            Error::new(Self::CLASS, format_args!("the {noun} {address:#x} has been freed"))
        } else {
            Error::new(Self::CLASS, format_args!("the handle {address:#x} names no {noun}"))
        }
    }
}

macro_rules! handle_types {
    ($($type:ident($raw:ident) $kind:ident $class:ident $noun:literal: $null:ident $($name:ident)*;)*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct $type($raw);

        pub const $null: $type = $type($raw::from_int(Kind::$kind, numbers::$null.of(ABI)));
        $(pub const $name: $type = $type($raw::from_int(Kind::$kind, numbers::$name.of(ABI)));)*

        impl Named for $type {
            const KIND: Kind = Kind::$kind;
            const NULL: Self = $null;
            const NULL_NAME: &str = stringify!($null);
            const NOUN: &str = $noun;
            const CLASS: Class = Class::$class;

            #[inline(always)]
            fn to_int(self) -> i32 {
                self.0.to_int(Self::KIND)
            }

            #[inline(always)]
            fn from_int(number: i32) -> Self {
                Self($raw::from_int(Self::KIND, number))
            }

            #[inline(always)]
            fn address(self) -> usize {
                self.0.address()
            }

            fn from_address(address: usize) -> Self {
                Self($raw::from_address(address))
            }
        }
    )*};
}

handle_types! {
    MPI_Comm(RawHandle) Communicator Comm "communicator": MPI_COMM_NULL MPI_COMM_WORLD MPI_COMM_SELF;
    MPI_Group(RawHandle) Group Group "group": MPI_GROUP_NULL MPI_GROUP_EMPTY;
    MPI_Datatype(RawHandle) Datatype Type "datatype": MPI_DATATYPE_NULL;
    MPI_Op(RawHandle) Op Op "operation": MPI_OP_NULL;
    MPI_Request(RawHandle) Request Request "request": MPI_REQUEST_NULL;
    MPI_Message(RawHandle) Message Request "message": MPI_MESSAGE_NULL MPI_MESSAGE_NO_PROC;
    MPI_Win(RawHandle) Window Win "window": MPI_WIN_NULL;
    MPI_File(RawFile) File File "file": MPI_FILE_NULL;
    MPI_Session(RawHandle) Session Session "session": MPI_SESSION_NULL;
    MPI_Info(RawHandle) Info Info "info": MPI_INFO_NULL MPI_INFO_ENV;
    MPI_Errhandler(RawHandle) ErrorHandler Errhandler "error handler":
        MPI_ERRHANDLER_NULL MPI_ERRORS_ARE_FATAL MPI_ERRORS_ABORT MPI_ERRORS_RETURN;
}

/// A byte that tells any ABI's predefined datatypes apart, and likewise its operations.
#[inline(always)]
const fn slot(number: i32) -> usize {
    let high_bit = if matches!(ABI, Abi::Mpich) { (number >> 24) as u8 & 0x80 } else { 0 };
    (number as u8 ^ high_bit) as usize
}

/// Converts both ways between a handle type and the engine's list of its predefined objects.
macro_rules! predefined {
    ($type:ident, $object:ident, $numbers:path, $method:ident) => {
        impl From<$object> for $type {
            #[inline]
            fn from(object: $object) -> Self {
                Self::from_int($numbers(object).of(ABI))
            }
        }

        impl $type {
            #[inline(always)]
            pub fn $method(self) -> Option<$object> {
                static BY_SLOT: [(i32, Option<$object>); 256] = {
                    let (mut table, mut next) = ([(0, None); 256], 0);
                    while next < $object::ALL.len() {
                        let number = $numbers($object::ALL[next]).of(ABI);
                        assert!(table[slot(number)].1.is_none());
                        table[slot(number)] = (number, Some($object::ALL[next]));
                        next += 1;
                    }
                    table
                };
                let number = self.to_int();
                let (known, object) = BY_SLOT[slot(number)];
                object.filter(|_| known == number)
            }
        }
    };
}

predefined!(MPI_Datatype, Predefined, numbers::datatype, as_predefined);
predefined!(MPI_Op, Builtin, numbers::op, as_builtin);

impl MPI_Datatype {
    /// [`Predefined::run_size`] in one look, unless that is zero or this is any other handle.
    #[inline(always)]
    pub fn run_size(self) -> Option<usize> {
        static BY_SLOT: [(u32, u32); 256] = {
            // An unused slot holds a number that belongs in another.
            let (mut table, mut next) = ([(0, 0); 256], 0);
            table[slot(0)].0 = 1;
            while next < Predefined::ALL.len() {
                let (number, size) =
                    (numbers::datatype(Predefined::ALL[next]).of(ABI), Predefined::ALL[next].run_size());
                if size > 0 {
                    table[slot(number)] = (number as u32, size as u32);
                }
                next += 1;
            }
            table
        };
        let number = if matches!(ABI, Abi::Standard) { self.address() } else { self.to_int() as u32 as usize };
        let (known, size) = BY_SLOT[slot(number as i32)];
        (known as usize == number).then_some(size as usize)
    }
}
