//! Values that programs cache on communicators, datatypes and windows.
//!
//! `owner` is always the object as the program names it; it only passes through to the callbacks.
//! Dropping attributes calls nothing, because a leaked object's callbacks may be unloaded by then.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::sync::{Lock, Shared};

/// An attribute remembers how it was set, since that decides what each language reads.
#[derive(Clone, Debug)]
pub enum AttributeValue {
    /// Set from C.
    Pointer(usize),
    /// Set from Fortran as a default INTEGER, or predefined.
    Integer(Shared<i32>),
    /// Set from Fortran as an INTEGER of address kind.
    Address(Shared<isize>),
}

impl AttributeValue {
    /// What C reads: its own pointer, or a pointer to Fortran's number that lasts as long as the attribute.
    pub fn for_c(&self) -> usize {
        match self {
            Self::Pointer(pointer) => *pointer,
            Self::Integer(number) => &raw const **number as usize,
            Self::Address(number) => &raw const **number as usize,
        }
    }

    /// What Fortran reads. The MPI-1 calls keep the low half.
    pub fn for_fortran(&self) -> isize {
        match self {
            Self::Pointer(pointer) => *pointer as isize,
            Self::Integer(number) => **number as isize,
            Self::Address(number) => **number,
        }
    }
}

/// Takes the owner, the key and the value; gives the value for the copy, if it is to have one.
pub type CopyAttribute = Box<dyn Fn(usize, i32, &AttributeValue) -> Result<Option<AttributeValue>> + Send + Sync>;
/// Takes the owner, the key and the value.
pub type DeleteAttribute = Box<dyn Fn(usize, i32, &AttributeValue) -> Result<()> + Send + Sync>;

pub struct Keyval {
    /// The kind of object that it was made for, in words.
    pub serves: &'static str,
    pub copy: CopyAttribute,
    pub delete: DeleteAttribute,
}

#[derive(Clone)]
struct Attribute {
    keyval: Shared<Keyval>,
    value: AttributeValue,
    /// Greater for one that was set later.
    age: u64,
}

#[derive(Default)]
struct Cache {
    by_key: BTreeMap<i32, Attribute>,
    keys_by_age: BTreeMap<u64, i32>,
    settings: u64,
}

impl Cache {
    fn remove(&mut self, key: i32) -> Option<Attribute> {
        self.by_key.remove(&key).inspect(|attribute| _ = self.keys_by_age.remove(&attribute.age))
    }

    /// A callback, or another thread, may have set the key since the caller deleted it.
    fn insert(&mut self, key: i32, attribute: Attribute) {
        self.keys_by_age.insert(attribute.age, key);
        self.by_key.insert(key, attribute).inspect(|replaced| _ = self.keys_by_age.remove(&replaced.age));
    }

    fn add(&mut self, key: i32, keyval: Shared<Keyval>, value: AttributeValue) {
        self.settings += 1;
        self.insert(key, Attribute { keyval, value, age: self.settings });
    }
}

/// Callbacks run with no lock held, and may change the very attributes that they belong to.
#[derive(Default)]
pub struct Attributes(Lock<Option<Box<Cache>>>);

impl Attributes {
    pub const fn new() -> Self {
        Self(Lock::new(None))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.lock().as_ref().is_none_or(|cache| cache.by_key.is_empty())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Cache) -> T) -> T {
        change(self.0.lock().get_or_insert_default())
    }

    fn find(&self, key: i32) -> Option<Attribute> {
        self.0.lock().as_ref()?.by_key.get(&key).cloned()
    }

    pub fn get(&self, key: i32) -> Option<AttributeValue> {
        self.0.lock().as_ref()?.by_key.get(&key).map(|attribute| attribute.value.clone())
    }

    /// The keyval of an attribute, which outlives the program's handle.
    pub fn keyval(&self, key: i32) -> Option<Shared<Keyval>> {
        self.find(key).map(|attribute| attribute.keyval)
    }

    pub fn set(&self, owner: usize, key: i32, keyval: Shared<Keyval>, value: AttributeValue) -> Result<()> {
        self.delete(owner, key)?;
        self.change(|cache| cache.add(key, keyval, value));
        Ok(())
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: usize, key: i32) -> Result<()> {
        let Some(attribute) = self.change(|cache| cache.remove(key)) else { return Ok(()) };
        (attribute.keyval.delete)(owner, key, &attribute.value)
            .inspect_err(|_| self.change(|cache| cache.insert(key, attribute)))
    }

    /// Newest first, up to the first callback that fails.
    #[inline]
    pub fn delete_all(&self, owner: usize) -> Result<()> {
        let newest = || self.0.lock().as_ref()?.keys_by_age.last_key_value().map(|(_, &key)| key);
        while let Some(key) = newest() {
            self.delete(owner, key)?;
        }
        Ok(())
    }

    /// Gives `copy` what the copy callbacks grant. After a failure, the caller deletes what `copy` has so far.
    pub fn copy_to(&self, owner: usize, copy: &Attributes) -> Result<()> {
        let Some(keys) = self.0.lock().as_ref().map(|cache| Vec::from_iter(cache.keys_by_age.values().copied())) else {
            return Ok(());
        };
        for (key, Attribute { keyval, value, .. }) in keys.into_iter().filter_map(|key| Some((key, self.find(key)?))) {
            if let Some(value) = (keyval.copy)(owner, key, &value)? {
                copy.change(|cache| cache.add(key, keyval, value));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    /// Copies odd values, refuses to delete 13, and records the deletions.
    fn recording(deleted: &Shared<Lock<Vec<isize>>>) -> Shared<Keyval> {
        let deleted = deleted.clone();
        Shared::new(Keyval {
            serves: "test",
            copy: Box::new(|_, _, value| Ok((value.for_fortran() % 2 == 1).then(|| value.clone()))),
            delete: Box::new(move |_, _, value| match value.for_fortran() {
                13 => Err(Error::from_callback("delete callback", 13)),
                number => {
                    deleted.lock().push(number);
                    Ok(())
                }
            }),
        })
    }

    #[test]
    fn deletion_goes_newest_first_and_stops_at_a_refusal() {
        let (deleted, attributes, copy) = (Shared::default(), Attributes::new(), Attributes::new());
        for (key, value) in [(9, 13), (1, 10), (2, 21), (3, 30), (1, 11)] {
            attributes.set(0, key, recording(&deleted), AttributeValue::Pointer(value)).unwrap();
        }
        attributes.copy_to(0, &copy).unwrap();
        assert_eq!([1, 2, 3].map(|key| copy.get(key).map(|value| value.for_c())), [Some(11), Some(21), None]);
        assert_eq!(attributes.delete_all(0).unwrap_err().callback_code(), Some(13));
        assert_eq!(*deleted.lock(), [10, 11, 30, 21]);
        assert!(attributes.get(9).is_some());
    }

    #[test]
    fn c_reads_a_pointer_to_fortrans_number() {
        let value = AttributeValue::Integer(Shared::new(-7));
        // SAFETY: the value is alive.
        assert_eq!((value.for_fortran(), unsafe { *(value.for_c() as *const i32) }), (-7, -7));
    }
}
