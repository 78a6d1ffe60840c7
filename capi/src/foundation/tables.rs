//! From a handle to the object in the engine's table, and back.

use std::borrow::Cow;

use tercet::comm::Communicator;
use tercet::engine::Engine;
use tercet::error::{Error, Result};
use tercet::object::{Handle, Table};
use tercet::sync::Shared;
use tercet::tool::mpi_t::Event;

use super::announcements::announce_object;
use super::handles::{MPI_COMM_SELF, MPI_COMM_WORLD, MPI_Comm, Named};
use super::pointers::Out;

pub trait Stored: Named {
    type Object: 'static;

    fn table(mpi: &Engine) -> &Table<Self::Object>;

    #[inline(always)]
    fn predefined(self, _mpi: &Engine) -> Option<Cow<'_, Self::Object>>
    where
        Self::Object: Clone,
    {
        None
    }
}

impl Stored for MPI_Comm {
    type Object = Shared<Communicator>;

    #[inline(always)]
    fn table(mpi: &Engine) -> &Table<Self::Object> {
        &mpi.objects.communicators
    }

    #[inline(always)]
    fn predefined(self, mpi: &Engine) -> Option<Cow<'_, Self::Object>> {
        if self == MPI_COMM_WORLD {
            return Some(Cow::Borrowed(&mpi.world));
        }
        (self == MPI_COMM_SELF).then_some(Cow::Borrowed(&mpi.own))
    }
}

pub trait Tables {
    fn get<H: Stored<Object: Clone>>(&self, handle: H) -> Result<Cow<'_, H::Object>>;

    fn register<H: Stored>(&self, object: H::Object) -> Result<H>;

    /// Registers the object and hands the program its handle.
    #[inline(always)]
    fn give<H: Stored>(&self, name: &str, out: Out<H>, object: H::Object) -> Result<()> {
        out.check(name)?.set(name, self.register(object)?)
    }

    /// Removes the object from its table and makes the program's handle null.
    fn take<H: Stored<Object: Clone>>(&self, name: &str, handle: Out<H>) -> Result<H::Object>;
}

impl Tables for Engine {
    #[inline(always)]
    fn get<H: Stored<Object: Clone>>(&self, handle: H) -> Result<Cow<'_, H::Object>> {
        if let Some(object) = handle.predefined(self) {
            return Ok(object);
        }
        // The table compares the whole handle, so one of another kind finds nothing.
        match H::table(self).get(Handle(handle.to_int() as u32)) {
            Some(object) => Ok(Cow::Owned(object)),
            None => Err(handle.invalid()),
        }
    }

    #[inline(always)]
    fn register<H: Stored>(&self, object: H::Object) -> Result<H> {
        let place = H::table(self).insert(object)?;
        tercet::tool::made(H::NOUN, place);
        announce_object(Event::ObjectCreated, H::from_handle(place));
        Ok(H::from_handle(place))
    }

    #[inline]
    fn take<H: Stored<Object: Clone>>(&self, name: &str, out: Out<H>) -> Result<H::Object> {
        let handle = out.get(name)?;
        let refusal = || match handle.predefined(self) {
            Some(_) => Error::new(H::CLASS, format_args!("a predefined {} cannot be freed", H::NOUN)),
            None => handle.invalid(),
        };
        let object = handle.dynamic().and_then(|place| H::table(self).remove(place)).ok_or_else(refusal)?;
        out.set(name, H::NULL)?;
        announce_object(Event::ObjectFreed, handle);
        Ok(object)
    }
}
