//! Info keys. Only alignment, contiguity and single elements change anything; the rest are kept to be read back.

use crate::comm::{is_supported_kind, memory_kinds};
use crate::error;
use crate::error::Result;
use crate::object::Info;

pub(super) const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
/// Open MPI's promise that each accumulating call is on one element.
pub(super) const SINGLE_ELEMENTS: &str = "acc_single_intrinsic";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

struct Hint {
    key: &'static str,
    default: Option<&'static str>,
    accepts: fn(&str) -> bool,
}

const fn flag(key: &'static str) -> Hint {
    Hint { key, default: Some("false"), accepts: |value| matches!(value, "true" | "false") }
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|order| matches!(order.trim(), "rar" | "raw" | "war" | "waw"))
}

const HINTS: &[Hint] = &[
    flag("no_locks"),
    flag("same_size"),
    flag("same_disp_unit"),
    flag(NONCONTIGUOUS),
    Hint { default: None, ..flag(SINGLE_ELEMENTS) },
    Hint { key: "accumulate_ordering", default: Some("rar,raw,war,waw"), accepts: is_ordering },
    Hint {
        key: "accumulate_ops",
        default: Some("same_op_no_op"),
        accepts: |value| matches!(value, "same_op" | "same_op_no_op"),
    },
    Hint { key: "mpi_accumulate_granularity", default: Some("0"), accepts: |value| value.parse::<u64>().is_ok() },
    Hint { key: ALIGNMENT, default: None, accepts: |value| value.parse().is_ok_and(usize::is_power_of_two) },
    Hint {
        key: "mpi_assert_memory_alloc_kinds",
        default: None,
        accepts: |value| value.split(',').all(is_supported_kind),
    },
];

/// The hints that were given and understood.
#[derive(Default)]
pub(super) struct Hints(Info);

impl Hints {
    #[inline]
    pub fn update(&mut self, info: &Info) {
        for (key, value) in info.iter() {
            if HINTS.iter().any(|hint| hint.key == key && (hint.accepts)(value.trim())) {
                self.0.set(key, value.trim());
            }
        }
    }

    pub fn in_force(&self) -> Info {
        let mut info = Info::new();
        for hint in HINTS {
            if let Some(value) = self.0.get(hint.key).or(hint.default) {
                info.set(hint.key, value);
            }
        }
        info.set("mpi_memory_alloc_kinds", memory_kinds());
        info
    }
}

/// The alignment that `info` asks of an allocation.
#[inline]
pub fn alignment(info: &Info) -> Result<usize> {
    let Some(text) = info.get(ALIGNMENT) else { return Ok(1) };
    let alignment = text.trim().parse().ok().filter(|&bytes: &usize| bytes.is_power_of_two());
    alignment.ok_or_else(|| error!(InfoValue, "{ALIGNMENT} is \"{text}\", not a power of two"))
}
