//! Caching on communicators, datatypes and windows: one implementation for all three, and for Fortran.

pub mod callbacks;
mod entry_points;
mod predefined;

use tercet::object::{AttributeValue, Keyval, Kind};

use crate::prelude::*;

/// Keyvals belong to no session, so they last as long as the engine.
static KEYVALS: Table<Shared<Keyval>> = Table::new(Kind::Keyval);
/// Freed keyvals that attributes still use. Delete callbacks often free their own keyval, once for each object.
static LINGERING: Lock<Vec<(c_int, Shared<Keyval>)>> = Lock::new(Vec::new());

pub fn release_keyvals() {
    *LINGERING.lock() = Vec::new();
    KEYVALS.drain();
}

pub fn is_alive(handle: Handle) -> bool {
    KEYVALS.get(handle).is_some()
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
    let keyval = attributes.and_then(|attributes| attributes.keyval(key)).or_else(|| KEYVALS.get(Handle(key as u32)));
    let keyval = keyval.ok_or_else(|| error!(Keyval, "{key} is no keyval of a {}, or has been freed", H::NOUN))?;
    ensure!(keyval.serves == H::NOUN, Keyval, "keyval {key} is for a {}, not for a {}", keyval.serves, H::NOUN);
    Ok(keyval)
}

pub fn create_keyval(call: &str, keyval: Keyval, out: Out<c_int>) -> c_int {
    on_engine(call, |_| {
        out.check("keyval")?;
        // Numbers come round again, but attributes may still have that of a freed keyval.
        let (keyval, lingering, mut in_use) = (Shared::new(keyval), LINGERING.lock(), Vec::new());
        let place = loop {
            match KEYVALS.insert(keyval.clone()) {
                Ok(place) if lingering.iter().any(|&(freed, _)| freed == place.0 as c_int) => in_use.push(place),
                inserted => break inserted,
            }
        };
        in_use.into_iter().for_each(|place| _ = KEYVALS.remove(place));
        let place = place?;
        tool::made("keyval", place);
        out.set("keyval", place.0 as c_int)
    })
}

fn free_keyval<H: Caching>(call: &str, out: Out<c_int>) -> c_int {
    on_engine(call, |_| {
        let key = out.get("keyval")?;
        let mut lingering = LINGERING.lock();
        lingering.retain(|(_, keyval)| Shared::owners(keyval) > 1);
        match keyval::<H>(key, None) {
            Ok(_) => lingering.extend(KEYVALS.remove(Handle(key as u32)).map(|keyval| (key, keyval))),
            Err(_) if lingering.iter().any(|(freed, keyval)| *freed == key && keyval.serves == H::NOUN) => {}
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
