//! What a datatype's or an operation's handle stands for.

use rustc_hash::FxHashMap;

use super::{Attributes, Handle, Table};
use crate::datatype::{Buffer, Datatype, FortranKind, Predefined, Recipe};
use crate::error::Result;
use crate::sync::{Lock, Shared};

#[derive(Clone)]
pub struct DatatypeEntry {
    pub datatype: Datatype,
    pub committed: bool,
    /// Made at first use: most types never get a name or an attribute.
    pub labels: Option<Shared<Labels>>,
}

#[derive(Default)]
pub struct Labels {
    pub name: Lock<String>,
    pub attributes: Attributes,
}

impl DatatypeEntry {
    #[inline]
    pub fn new(datatype: Datatype, committed: bool) -> Self {
        Self { datatype, committed, labels: None }
    }
}

/// What an engine remembers about predefined types.
#[derive(Default)]
pub struct PredefinedTypes {
    labels: Lock<FxHashMap<Predefined, Shared<Labels>>>,
    fortran_kinds: Lock<FxHashMap<FortranKind, Handle>>,
}

impl PredefinedTypes {
    pub fn labels(&self, named: Predefined) -> Shared<Labels> {
        // Of two synonyms, programs expect the older.
        let name = match named {
            Predefined::LongLong => "MPI_LONG_LONG_INT",
            Predefined::CFloatComplex => "MPI_C_COMPLEX",
            _ => named.name(),
        };
        let new = || Shared::new(Labels { name: Lock::new(name.into()), attributes: Attributes::new() });
        self.labels.lock().entry(named).or_insert_with(new).clone()
    }

    /// Always the same handle for the same arguments, since the program cannot free it.
    pub fn handle(&self, kind: FortranKind, table: &Table<DatatypeEntry>) -> Result<Handle> {
        let mut known = self.fortran_kinds.lock();
        if let Some(&handle) = known.get(&kind) {
            return Ok(handle);
        }
        let handle = table.insert(DatatypeEntry::new(Datatype::new(Recipe::Fortran(kind))?, true))?;
        known.insert(kind, handle);
        Ok(handle)
    }
}

/// Takes the input, the input and output, and the datatype as the program names it.
type UserFunction = Box<dyn Fn(&Buffer, &Buffer, usize) + Send + Sync>;

pub struct UserOperation {
    pub function: UserFunction,
    pub commutes: bool,
}
