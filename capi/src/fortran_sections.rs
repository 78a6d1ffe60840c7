//! What the Fortran layer's array sections (`fortran/glue/`) need from inside the library.

use tercet::datatype::Layout;
use tercet::error::{Class, Error};
use tercet::object::DatatypeEntry;
use tercet::request::{Observed, Observer, Request};

use crate::prelude::*;
use crate::request::SENT;

type Step = unsafe extern "C" fn(copies: usize);

/// The contiguous copies that one request works on.
struct Copies {
    fill: Step,
    write_back: Step,
    release: Step,
    list: usize,
}

impl Copies {
    fn run(&self, step: Step) {
        // SAFETY: the glue's steps take its list, which lives until `release`, the last step.
        unsafe { step(self.list) }
    }
}

impl Observer for Copies {
    fn starting(&self) {
        self.run(self.fill);
    }

    fn completed(&self) {
        self.run(self.write_back);
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.run(self.release);
    }
}

/// Hands the copies to a request that was just made. One that was done at once has no entry, and its results go back now.
#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_follow_request(
    request: MPI_Fint, fill: Step, write_back: Step, release: Step, list: usize,
) {
    let observer = Box::new(Copies { fill, write_back, release, list });
    let (Ok(mpi), Some(handle)) = (engine(), MPI_Request::from_int(request).dynamic().filter(|&it| it != SENT)) else {
        return observer.completed();
    };
    mpi.objects.requests.with(handle, |tracked| {
        let observed = Observed { request: tracked.request.clone(), observer, endpoint: mpi.endpoint.clone() };
        tracked.request = Request::Observed(Shared::new(observed));
    });
}

/// The numbers are those of `enum kind` in `glue.h`.
fn raise_for(call: In<c_char>, kind: c_int, object: In<MPI_Fint>, error: Error) -> c_int {
    let call = call.text("call").unwrap_or_default();
    match (object.get("object"), kind) {
        (Ok(comm), 0) => raise_on(&call, MPI_Comm::from_int(comm), error),
        (Ok(win), 2) => raise_on(&call, MPI_Win::from_int(win), error),
        (Ok(file), 3) => raise_on(&call, MPI_File::from_int(file), error),
        (Ok(session), 4) => raise_on(&call, MPI_Session::from_int(session), error),
        _ => raise(&call, error),
    }
}

/// Raises an error that the glue found. The numbers are those of `enum refusal` in `glue.h`.
#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_refuse(
    call: In<c_char>, kind: c_int, object: In<MPI_Fint>, refusal: c_int, why: In<c_char>,
) -> c_int {
    let why = why.text("why").unwrap_or_default();
    let class = [Class::NoMem, Class::Buffer, Class::ValueTooLarge, Class::Other][refusal as usize];
    raise_for(call, kind, object, Error::new(class, why))
}

/// The datatype of `count` items in a section that repeats `run` bytes at each level's count and stride.
#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_section_type(
    call: In<c_char>, kind: c_int, object: In<MPI_Fint>, name: In<c_char>, run: usize, levels: c_int,
    level: In<[isize; 2]>, count: MPI_Count, item: MPI_Datatype, made: Out<MPI_Datatype>,
) -> c_int {
    let make = |mpi: &Engine| {
        let mut section = Layout::run(0, run);
        for &[count, stride] in level.slice("level", length_of("levels", levels)?)? {
            section.repeat(count as usize, stride);
        }
        let datatype = mpi.datatype(item)?.in_section(count_of("count", count)?, &name.text("name")?, &section)?;
        mpi.give("made", made, DatatypeEntry::new(datatype, true))
    };
    engine().and_then(make).map_or_else(|error| raise_for(call, kind, object, error), |()| MPI_SUCCESS)
}
