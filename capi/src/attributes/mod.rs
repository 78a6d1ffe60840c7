//! Caching on communicators, datatypes and windows: one implementation for all three, and for Fortran.

pub mod callbacks;
mod entry_points;
mod predefined;

use tercet::object::{AttributeValue, Keyval, Kind};

use crate::prelude::*;

#[derive(Clone)]
struct Entry {
    keyval: Shared<Keyval>,
    /// A freed keyval keeps its number for as long as attributes use it.
    is_freed: bool,
}

impl Entry {
    /// Of the table's own entry.
    fn is_used(&self) -> bool {
        Shared::owners(&self.keyval) > 1
    }
}

/// Keyvals belong to no session, so they last as long as the engine.
static KEYVALS: Table<Entry> = Table::new(Kind::Keyval);
/// The freed keyvals in the table, and how many were still used when they were last looked at.
static LINGERING: Lock<(Vec<Handle>, usize)> = Lock::new((Vec::new(), 0));

pub fn release_keyvals() {
    *LINGERING.lock() = Default::default();
    KEYVALS.drain();
}

fn alive(handle: Handle) -> Option<Shared<Keyval>> {
    KEYVALS.get(handle).filter(|entry| !entry.is_freed).map(|entry| entry.keyval)
}

pub fn is_alive(handle: Handle) -> bool {
    alive(handle).is_some()
}

/// Looks for freed keyvals that are no longer used whenever their number has doubled.
fn retire(handle: Handle) {
    let (lingering, survivors) = &mut *LINGERING.lock();
    let stays = |&handle: &Handle| {
        matches!(KEYVALS.remove_unless(handle, |entry| entry.is_used().then_some(())), Some(Err(())))
    };
    KEYVALS.with(handle, |entry| entry.is_freed = true);
    lingering.extend(Some(handle).filter(stays));
    if lingering.len() > 2 * *survivors {
        lingering.retain(stays);
        *survivors = lingering.len();
    }
}

pub trait Attributed: Stored<Object: Clone> {
    fn attributes(object: &Self::Object) -> &Attributes;
}

impl Attributed for MPI_Comm {
    fn attributes(comm: &Self::Object) -> &Attributes {
        &comm.attributes
    }
}

/// What differs between the kinds that have attributes.
pub trait Caching: Attributed {
    /// The keys of the predefined attributes.
    const KEYS: &[c_int];

    fn guard(self, call: &str, body: impl FnOnce(&Engine, &Self::Object) -> Result<()>) -> c_int;

    /// The predefined attribute of one of `KEYS`, if it has a value.
    fn predefined_attribute(mpi: &Engine, object: &Self::Object, key: c_int) -> Option<Reading>;
}

/// An attribute as each language reads it.
pub struct Reading {
    pub in_c: usize,
    pub in_fortran: isize,
}

/// For a duplicate. On an error, the copies made so far have been deleted again.
pub fn copy_attributes<H: Named>(old: H, from: &Attributes, new: H, to: &Attributes) -> Result<()> {
    from.copy_to(old.address(), to).inspect_err(|_| _ = to.delete_all(new.address()))
}

/// A freed keyval still works on the objects that have its attribute.
fn keyval<H: Caching>(key: c_int, attributes: Option<&Attributes>) -> Result<Shared<Keyval>> {
    ensure!(key != MPI_KEYVAL_INVALID, Keyval, "the keyval is MPI_KEYVAL_INVALID");
    ensure!(!H::KEYS.contains(&key), Keyval, "keyval {key} is predefined, and can only be read");
    let keyval = attributes.and_then(|attributes| attributes.keyval(key)).or_else(|| alive(Handle(key as u32)));
    let keyval = keyval.ok_or_else(|| error!(Keyval, "{key} is no keyval of a {}, or has been freed", H::NOUN))?;
    ensure!(keyval.serves == H::NOUN, Keyval, "keyval {key} is for a {}, not for a {}", keyval.serves, H::NOUN);
    Ok(keyval)
}

pub fn create_keyval(call: &str, keyval: Keyval, out: Out<c_int>) -> c_int {
    on_engine(call, |_| {
        out.check("keyval")?;
        let place = KEYVALS.insert(Entry { keyval: Shared::new(keyval), is_freed: false })?;
        tool::made("keyval", place);
        out.set("keyval", place.0 as c_int)
    })
}

fn free_keyval<H: Caching>(call: &str, out: Out<c_int>) -> c_int {
    on_engine(call, |_| {
        let key = out.get("keyval")?;
        // Delete callbacks often free their own keyval, once for each object.
        let lingers = |entry: &mut Entry| entry.is_used() && entry.keyval.serves == H::NOUN;
        match keyval::<H>(key, None).map(drop) {
            Ok(()) => retire(Handle(key as u32)),
            Err(_) if KEYVALS.with(Handle(key as u32), lingers) == Some(true) => {}
            Err(error) => return Err(error),
        }
        out.set("keyval", MPI_KEYVAL_INVALID)
    })
}

pub fn set<H: Caching>(call: &str, handle: H, key: c_int, value: AttributeValue) -> c_int {
    handle.guard(call, |_, object| {
        let attributes = H::attributes(object);
        attributes.set(handle.address(), key, keyval::<H>(key, Some(attributes))?, value)
    })
}

pub fn get<H: Caching, T>(
    call: &str, handle: H, key: c_int, out: Out<T>, flag: Out<c_int>, in_language: fn(Reading) -> T,
) -> c_int {
    handle.guard(call, |mpi, object| {
        out.check("attribute_val")?;
        let reading = match H::attributes(object).get(key) {
            Some(value) => Some(Reading { in_c: value.for_c(), in_fortran: value.for_fortran() }),
            None if H::KEYS.contains(&key) => H::predefined_attribute(mpi, object, key),
            None => keyval::<H>(key, None).map(|_| None)?,
        };
        flag.set_flag("flag", reading.is_some())?;
        reading.map_or(Ok(()), |reading| out.set("attribute_val", in_language(reading)))
    })
}

fn delete<H: Caching>(call: &str, handle: H, key: c_int) -> c_int {
    handle.guard(call, |_, object| {
        let attributes = H::attributes(object);
        keyval::<H>(key, Some(attributes))?;
        attributes.delete(handle.address(), key)
    })
}
