//! Hints: keys and values, in the order in which they were first set.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Most are empty, and then take no memory.
#[derive(Clone, Debug, Default)]
pub struct Info(Option<Box<Entries>>);

#[derive(Clone, Debug, Default)]
struct Entries {
    /// Each value has its key's number in `keys`.
    values: BTreeMap<Arc<str>, (u64, String)>,
    /// With ascending numbers.
    keys: VecDeque<(u64, Arc<str>)>,
}

impl Info {
    pub const fn new() -> Self {
        Self(None)
    }

    #[inline(always)]
    fn entries(&self) -> &Entries {
        static NONE: Entries = Entries { values: BTreeMap::new(), keys: VecDeque::new() };
        self.0.as_deref().unwrap_or(&NONE)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries().keys.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.values.get(key).map(|(_, value)| value.as_str())
    }

    /// The value of a hint that is `true` or `false`, if it is set to either.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.trim().to_ascii_lowercase().parse().ok()
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let Entries { values, keys } = &mut **self.0.get_or_insert_default();
        let entry = values.entry(key.into().into()).or_insert_with_key(|key| {
            let number = keys.back().map_or(0, |last| last.0 + 1);
            keys.push_back((number, key.clone()));
            (number, String::new())
        });
        entry.1 = value.into();
    }

    /// Returns whether the key was there.
    pub fn delete(&mut self, key: &str) -> bool {
        let Some(Entries { values, keys }) = self.0.as_deref_mut() else { return false };
        let Some((number, _)) = values.remove(key) else { return false };
        keys.remove(keys.partition_point(|earlier| earlier.0 < number)).is_some()
    }

    pub fn nth_key(&self, index: usize) -> Option<&str> {
        self.entries().keys.get(index).map(|(_, key)| &**key)
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let Entries { values, keys } = self.entries();
        keys.iter().map(|(_, key)| (&**key, values[key].1.as_str()))
    }
}

impl PartialEq for Info {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Info {}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Info {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.set(key, value));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut info = Self::new();
        info.extend(entries);
        info
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_place_when_set_again() {
        let mut info = Info::from_iter([("a", "1"), ("b", " True "), ("c", "3"), ("a", "4")]);
        assert!(info.delete("c") && !info.delete("c"));
        assert_eq!(info.iter().collect::<Vec<_>>(), [("a", "4"), ("b", " True ")]);
        assert_eq!(["a", "b", "c"].map(|key| info.flag(key)), [None, Some(true), None]);
    }
}
