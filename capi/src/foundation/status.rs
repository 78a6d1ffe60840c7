//! Reading and writing the program's statuses.

use std::ffi::c_int;

use tercet::ensure;
use tercet::error::Result;
use tercet::p2p::{Source, Status};

use super::pointers::{In, Out, Pointer};
use crate::abi::MPI_Status;
use crate::abi::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL, MPI_STATUS_IGNORE};

/// The accessors of a status that has the fields `bytes` and `cancelled`.
#[allow(unused_macros, reason = "MPICH packs the two together")]
macro_rules! plain_status_fields {
    () => {
        impl MPI_Status {
            #[inline(always)]
            pub fn bytes(&self) -> usize {
                usize::from_ne_bytes(self.bytes)
            }

            #[inline(always)]
            pub fn set_bytes(&mut self, bytes: usize) {
                self.bytes = bytes.to_ne_bytes();
            }

            #[inline(always)]
            pub fn cancelled(&self) -> bool {
                self.cancelled != 0
            }

            #[inline(always)]
            pub fn set_cancelled(&mut self, cancelled: bool) {
                self.cancelled = cancelled.into();
            }
        }
    };
}
#[allow(unused_imports, reason = "as above")]
pub(crate) use plain_status_fields;

impl From<&Status> for MPI_Status {
    #[inline(always)]
    fn from(status: &Status) -> Self {
        let mut converted = Self::default();
        converted.MPI_SOURCE = match status.source {
            Source::Rank(rank) => rank as c_int,
            Source::Any => MPI_ANY_SOURCE,
            Source::Null => MPI_PROC_NULL,
        };
        converted.MPI_TAG = status.tag.unwrap_or(MPI_ANY_TAG);
        converted.set_bytes(status.bytes);
        converted.set_cancelled(status.cancelled);
        converted
    }
}

impl In<MPI_Status> {
    #[inline]
    pub fn status(self, name: &str) -> Result<MPI_Status> {
        ensure!(self.address() != MPI_STATUS_IGNORE, Arg, "{name} is MPI_STATUS_IGNORE");
        self.get(name)
    }
}

impl Out<MPI_Status> {
    /// Null counts as ignored in every ABI.
    #[inline(always)]
    pub fn is_ignored(self) -> bool {
        self.is_null() || self.address() == MPI_STATUS_IGNORE
    }

    /// An element of an array of statuses, ignored if the array is.
    #[inline(always)]
    pub fn status_at(self, index: usize) -> Self {
        if self.is_ignored() { self } else { self.at(index) }
    }

    pub fn status(self, name: &str) -> Result<MPI_Status> {
        In::from(self).status(name)
    }

    pub fn update_status(self, name: &str, update: impl FnOnce(&mut MPI_Status)) -> Result<()> {
        let mut status = self.status(name)?;
        update(&mut status);
        self.set(name, status)
    }

    /// Leaves `MPI_ERROR` alone, as the standard asks of all calls but those that complete several requests.
    #[inline(always)]
    pub fn set_status(self, status: &Status) {
        if !self.is_ignored() {
            let (mut status, error) = (MPI_Status::from(status), self.error_field());
            status.MPI_ERROR = error.get("status").unwrap_or_default();
            self.set_if_wanted(status);
        }
    }

    #[inline(always)]
    pub fn set_error(self, code: c_int) {
        if !self.is_ignored() {
            self.error_field().set_if_wanted(code);
        }
    }

    #[inline(always)]
    fn error_field(self) -> Out<c_int> {
        self.cast::<u8>().at(std::mem::offset_of!(MPI_Status, MPI_ERROR)).cast()
    }
}
