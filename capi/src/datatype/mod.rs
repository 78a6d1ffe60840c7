//! Datatypes: their handles, life and names.

mod arrays;
mod constructors;
mod contents;
mod counts;
mod fortran_kinds;
mod packing;
mod sizes;

use tercet::datatype::{Datatype, FortranKind, Recipe};
use tercet::object::{DatatypeEntry, Labels};
use tercet::tool::mpi_t::Event;

use crate::attributes::{Caching, Reading};
use crate::foundation::announcements::announce_object;
use crate::prelude::*;

impl Stored for MPI_Datatype {
    type Object = DatatypeEntry;

    #[inline(always)]
    fn table(mpi: &Engine) -> &Table<DatatypeEntry> {
        &mpi.objects.datatypes
    }

    #[inline(always)]
    fn predefined(self, _: &Engine) -> Option<Cow<'_, DatatypeEntry>> {
        self.as_predefined().map(|named| Cow::Owned(DatatypeEntry::new(named.into(), true)))
    }
}

impl Attributed for MPI_Datatype {
    fn attributes(entry: &DatatypeEntry) -> &Attributes {
        &entry.labels.as_ref().expect("an entry from `labelled`").attributes
    }
}

impl Caching for MPI_Datatype {
    const KEYS: &[c_int] = &[];

    fn guard(self, call: &str, body: impl FnOnce(&Engine, &DatatypeEntry) -> Result<()>) -> c_int {
        on_engine(call, |mpi| body(mpi, &labelled(mpi, self)?))
    }

    fn predefined_attribute(_: &Engine, _: &DatatypeEntry, _: c_int) -> Option<Reading> {
        None
    }
}

/// The entry, with a place for its name and attributes.
fn labelled(mpi: &Engine, handle: MPI_Datatype) -> Result<DatatypeEntry> {
    Ok(DatatypeEntry { labels: Some(labels(mpi, handle)?), ..mpi.get(handle)?.into_owned() })
}

fn labels(mpi: &Engine, handle: MPI_Datatype) -> Result<Shared<Labels>> {
    match handle.as_predefined() {
        Some(named) => Ok(mpi.predefined_types.labels(named)),
        None => with_entry(mpi, handle, |entry| entry.labels.get_or_insert_default().clone()),
    }
}

#[inline(always)]
fn with_entry<T>(mpi: &Engine, handle: MPI_Datatype, visit: impl FnOnce(&mut DatatypeEntry) -> T) -> Result<T> {
    handle.dynamic().and_then(|place| mpi.objects.datatypes.with(place, visit)).ok_or_else(|| handle.invalid())
}

/// The type, committed or not.
#[inline]
pub fn any_type(mpi: &Engine, handle: MPI_Datatype) -> Result<Datatype> {
    match handle.as_predefined() {
        Some(named) => Ok(named.into()),
        None => with_entry(mpi, handle, |entry| entry.datatype.clone()),
    }
}

/// A predefined type's own handle, or a new, committed one that the program has to free.
pub fn handle_for(mpi: &Engine, datatype: &Datatype) -> Result<MPI_Datatype> {
    match (datatype.predefined(), datatype.fortran_kind()) {
        (Some(named), _) => Ok(named.into()),
        (_, Some(kind)) => handle_of_kind(mpi, kind),
        _ => mpi.register(DatatypeEntry::new(datatype.clone(), true)),
    }
}

fn handle_of_kind(mpi: &Engine, kind: FortranKind) -> Result<MPI_Datatype> {
    mpi.predefined_types.handle(kind, &mpi.objects.datatypes).map(MPI_Datatype::from_handle)
}

/// Gives a callback a valid handle for `datatype`: `original`, unless the program has freed that meanwhile.
pub fn lend_handle<T>(datatype: &Datatype, original: MPI_Datatype, callback: impl FnOnce(MPI_Datatype) -> T) -> T {
    let Ok(mpi) = engine() else { return callback(original) };
    if any_type(mpi, original).is_ok_and(|known| known == *datatype) {
        return callback(original);
    }
    let lent = handle_for(mpi, datatype).unwrap_or(original);
    let result = callback(lent);
    if let Some(place) = lent.dynamic().filter(|_| lent != original && datatype.fortran_kind().is_none()) {
        mpi.objects.datatypes.remove(place);
    }
    result
}

/// The frame of a constructor. `Count` is the type of its counts, which tells a large-count one.
#[inline(always)]
fn construct<Count>(call: &str, newtype: Out<MPI_Datatype>, recipe: impl FnOnce(&Engine) -> Result<Recipe>) -> c_int {
    on_engine(call, |mpi| {
        let datatype = mpi.recent_types.make(recipe(mpi)?, size_of::<Count>() > size_of::<c_int>())?;
        mpi.give("newtype", newtype, DatatypeEntry::new(datatype, false))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_commit(datatype: Out<MPI_Datatype>) -> c_int {
    on_engine("MPI_Type_commit", |mpi| match datatype.get("datatype")? {
        named if named.as_predefined().is_some() => Ok(()),
        handle => with_entry(mpi, handle, |entry| entry.committed = true),
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_dup(oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>) -> c_int {
    on_engine("MPI_Type_dup", |mpi| {
        newtype.check("newtype")?;
        let old = labelled(mpi, oldtype)?;
        let new = mpi.register(DatatypeEntry::new(Datatype::new(Recipe::Dup(old.datatype.clone()))?, old.committed))?;
        let copied = copy_attributes(oldtype, MPI_Datatype::attributes(&old), new, &labels(mpi, new)?.attributes);
        newtype.set("newtype", new)?;
        copied.or_else(|error| mpi.take("newtype", newtype).and(Err(error)))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_free(datatype: Out<MPI_Datatype>) -> c_int {
    on_engine("MPI_Type_free", |mpi| {
        let handle = datatype.get("datatype")?;
        let is_bare = |entry: &DatatypeEntry| entry.labels.is_none() && entry.datatype.fortran_kind().is_none();
        let discard = |place| mpi.objects.datatypes.discard_after(place, |entry| is_bare(entry).then_some(()));
        if handle.dynamic().and_then(discard).is_some() {
            announce_object(Event::ObjectFreed, handle);
            return datatype.set("datatype", MPI_Datatype::NULL);
        }
        if handle.as_predefined().is_none() {
            let (kind, labels) =
                with_entry(mpi, handle, |entry| (entry.datatype.fortran_kind(), entry.labels.clone()))?;
            ensure!(kind.is_none(), Type, "a predefined datatype cannot be freed, even one without a name");
            labels.map_or(Ok(()), |labels| labels.attributes.delete_all(handle.address()))?;
        }
        mpi.take("datatype", datatype).map(drop)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_set_name(datatype: MPI_Datatype, type_name: In<c_char>) -> c_int {
    on_engine("MPI_Type_set_name", |mpi| {
        *labels(mpi, datatype)?.name.lock() = type_name.text("type_name")?.trim_end_matches(' ').into();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_name(
    datatype: MPI_Datatype, type_name: Out<c_char>, resultlen: Out<c_int>,
) -> c_int {
    on_engine("MPI_Type_get_name", |mpi| {
        let name = if datatype.is_null() {
            MPI_Datatype::NULL_NAME.into()
        } else {
            labels(mpi, datatype)?.name.lock().clone()
        };
        resultlen.set("resultlen", type_name.set_text("type_name", &name, MPI_MAX_OBJECT_NAME)?)
    })
}
