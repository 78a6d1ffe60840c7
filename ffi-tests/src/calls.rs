//! Calls into an installed library with nothing but its symbols and the numbers of its ABI.
//!
//! A process can hold one MPI only, so each ABI has a test program of its own.

use std::ffi::{CStr, c_char, c_int};

use libloading::Library;
use tercet::datatype::Predefined;
use tercet::error::Class;
use tercet::op::Builtin;
use tercet_abi::{Abi, Numbers, classes, constants, handles};

/// An argument. On 64-bit Linux, integers and pointers all travel in the same registers and stack slots.
type Word = usize;

struct Mpi(Library, Abi);

fn address<T: ?Sized>(place: &mut T) -> Word {
    (place as *mut T).cast::<u8>() as Word
}

impl Mpi {
    fn symbol(&self, name: &str) -> Word {
        // SAFETY: only the address is taken.
        unsafe { *self.0.get::<Word>(name.as_bytes()).unwrap_or_else(|_| panic!("{name} is not exported")) }
    }

    fn call(&self, name: &str, given: &[Word]) -> Word {
        let mut words = [0; 8];
        words[..given.len()].copy_from_slice(given);
        let [a, b, c, d, e, f, g, h] = words;
        type Function = extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word) -> Word;
        // SAFETY: the tests pass what each function takes, and it ignores the words after that.
        unsafe { std::mem::transmute::<Word, Function>(self.symbol(name))(a, b, c, d, e, f, g, h) }
    }

    fn succeed(&self, name: &str, given: &[Word]) {
        assert_eq!(self.call(name, given) as c_int, 0, "{name} failed");
    }

    /// A handle in C, from its kind and its number.
    fn handle(&self, kind: &str, number: c_int) -> Word {
        let handle = self.call(&format!("MPI_{kind}_fromint"), &[number as Word]);
        if self.1 == Abi::Mpich { handle as u32 as Word } else { handle }
    }

    fn predefined(&self, kind: &str, numbers: Numbers) -> Word {
        self.handle(kind, numbers.of(self.1))
    }

    fn constant(&self, name: &str) -> c_int {
        constants::INTEGERS.iter().find(|(known, _)| *known == name).unwrap().1.of(self.1)
    }

    fn assert_fails(&self, class: Class, name: &str, given: &[Word]) {
        let mut found: c_int = 0;
        self.succeed("MPI_Error_class", &[self.call(name, given), address(&mut found)]);
        assert_eq!(found, classes::numbers(class).of(self.1), "{name}{given:x?} should give {class:?}");
    }
}

pub fn exercise(abi: Abi) {
    // SAFETY: the library runs no code when it is loaded.
    let mpi = Mpi(unsafe { Library::new(crate::prefix().join("lib").join(abi.library())) }.unwrap(), abi);
    both_names_are_one_function(&mpi);
    mpi.succeed("MPI_Init", &[0, 0]);
    let own = mpi.predefined("Comm", handles::MPI_COMM_SELF);
    mpi.succeed("MPI_Comm_set_errhandler", &[own, mpi.predefined("Errhandler", handles::MPI_ERRORS_RETURN)]);
    datatypes_know_their_names(&mpi);
    a_status_has_its_fields_where_fortran_looks(&mpi, own);
    made_up_handles_are_errors(&mpi, own);
    mpi.succeed("MPI_Finalize", &[]);
}

fn both_names_are_one_function(mpi: &Mpi) {
    let header = std::fs::read_to_string(crate::prefix().join("include/mpi.h")).unwrap();
    let names: Vec<_> =
        header.lines().filter_map(|line| Some(line.split_once(" PMPI")?.1.split_once('(')?.0)).collect();
    assert!(names.contains(&"_Init"));
    for name in names {
        assert_eq!(mpi.symbol(&format!("MPI{name}")), mpi.symbol(&format!("PMPI{name}")), "MPI{name}");
    }
}

fn datatypes_know_their_names(mpi: &Mpi) {
    for &datatype in Predefined::ALL {
        let (mut name, mut length) = ([0 as c_char; 128], 0 as c_int);
        let handle = mpi.predefined("Type", handles::datatype(datatype));
        mpi.succeed("MPI_Type_get_name", &[handle, address(&mut name), address(&mut length)]);
        // SAFETY: the array ends in a zero.
        let name = unsafe { CStr::from_ptr(name.as_ptr()) }.to_str().unwrap();
        let synonyms = [Predefined::LongLong, Predefined::CFloatComplex];
        let older =
            ["MPI_LONG_LONG_INT", "MPI_C_COMPLEX"].into_iter().zip(synonyms).any(|pair| pair == (name, datatype));
        assert!(name == datatype.name() || older, "{name} is not {}", datatype.name());
    }
}

fn a_status_has_its_fields_where_fortran_looks(mpi: &Mpi, own: Word) {
    const UNTOUCHED: c_int = 0x5a5a_5a5a;
    let int = mpi.predefined("Type", handles::datatype(Predefined::Int));
    let (mut sent, mut received, mut status, mut count) = ([7, 8, 9], [0; 4], [UNTOUCHED; 9], 0 as c_int);
    mpi.succeed("MPI_Send", &[address(&mut sent), 3, int, 0, 41, own]);
    let (any_source, any_tag) = (mpi.constant("MPI_ANY_SOURCE") as Word, mpi.constant("MPI_ANY_TAG") as Word);
    mpi.succeed("MPI_Recv", &[address(&mut received), 4, int, any_source, any_tag, own, address(&mut status)]);
    mpi.succeed("MPI_Get_count", &[address(&mut status), int, address(&mut count)]);
    let fields = ["MPI_F_SOURCE", "MPI_F_TAG", "MPI_F_ERROR", "MPI_F_STATUS_SIZE"];
    assert_eq!(fields.map(|field| status[mpi.constant(field) as usize]), [0, 41, UNTOUCHED, UNTOUCHED]);
    assert_eq!((received, count), ([7, 8, 9, 0], 3));
}

fn made_up_handles_are_errors(mpi: &Mpi, own: Word) {
    let (mut random, mut answer) = (fastrand::Rng::with_seed(1), 0_i64);
    let kinds = [
        ("Comm", "MPI_Comm_size", Class::Comm),
        ("Group", "MPI_Group_size", Class::Group),
        ("Type", "MPI_Type_size", Class::Type),
        ("Op", "MPI_Op_commutative", Class::Op),
        ("Info", "MPI_Info_get_nkeys", Class::Info),
    ];
    let sum = mpi.predefined("Op", handles::op(Builtin::Sum));
    for (kind, query, class) in kinds {
        let of_another_kind = if kind == "Comm" { sum } else { own };
        for handle in (0..1000).map(|_| mpi.handle(kind, random.i32(..))).chain([0, of_another_kind]) {
            mpi.assert_fails(class, query, &[handle, address(&mut answer)]);
        }
    }
}
