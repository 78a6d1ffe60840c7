//! The attributes that the library itself provides.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use tercet::rma::Flavor;

use super::{Caching, Reading};
use crate::foundation::codes;
use crate::prelude::*;

/// C reads an integer attribute through a pointer, so it needs a place that lasts.
fn integer(place: &c_int) -> Reading {
    Reading { in_c: &raw const *place as usize, in_fortran: *place as isize }
}

fn variable(place: &'static AtomicI32) -> Reading {
    Reading { in_c: place.as_ptr() as usize, in_fortran: place.load(Relaxed) as isize }
}

fn stored(place: &'static AtomicI32, value: u32) -> Reading {
    place.store(value as c_int, Relaxed);
    variable(place)
}

/// Every communicator has the world's, since one of a session has nowhere else to ask.
impl Caching for MPI_Comm {
    const KEYS: &[c_int] =
        &[MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_APPNUM, MPI_UNIVERSE_SIZE, MPI_LASTUSEDCODE, MPIX_FT];

    fn guard(self, call: &str, body: impl FnOnce(&Engine, &Self::Object) -> Result<()>) -> c_int {
        on(call, self, body)
    }

    fn predefined_attribute(mpi: &Engine, comm: &Self::Object, key: c_int) -> Option<Reading> {
        static APP_NUMBER: AtomicI32 = AtomicI32::new(0);
        static UNIVERSE_SIZE: AtomicI32 = AtomicI32::new(0);
        Some(match key {
            MPI_TAG_UB => integer(&TAG_UPPER_BOUND),
            MPI_HOST => integer(&MPI_PROC_NULL),
            MPI_IO => integer(&MPI_ANY_SOURCE),
            MPI_WTIME_IS_GLOBAL => integer(if comm.has_one_clock() { &1 } else { &0 }),
            MPI_APPNUM => stored(&APP_NUMBER, mpi.job.app_number()?),
            MPI_UNIVERSE_SIZE => stored(&UNIVERSE_SIZE, mpi.job.universe_size()?),
            MPIX_FT => integer(if mpi.job.is_fault_tolerant() { &1 } else { &0 }),
            _ => variable(&codes::LAST_USED),
        })
    }
}

impl Caching for MPI_Win {
    const KEYS: &[c_int] = &[MPI_WIN_BASE, MPI_WIN_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL];

    fn guard(self, call: &str, body: impl FnOnce(&Engine, &Self::Object) -> Result<()>) -> c_int {
        on(call, self, body)
    }

    fn predefined_attribute(_: &Engine, window: &Self::Object, key: c_int) -> Option<Reading> {
        Some(match key {
            MPI_WIN_BASE => Reading { in_c: window.base() as usize, in_fortran: window.base() as isize },
            MPI_WIN_SIZE => Reading { in_c: &raw const window.size as usize, in_fortran: window.size },
            MPI_WIN_DISP_UNIT => integer(&window.disp_unit),
            MPI_WIN_CREATE_FLAVOR => integer(match window.flavor() {
                Flavor::Create => &MPI_WIN_FLAVOR_CREATE,
                Flavor::Allocate => &MPI_WIN_FLAVOR_ALLOCATE,
                Flavor::Dynamic => &MPI_WIN_FLAVOR_DYNAMIC,
                Flavor::Shared => &MPI_WIN_FLAVOR_SHARED,
            }),
            _ => integer(&MPI_WIN_UNIFIED),
        })
    }
}
