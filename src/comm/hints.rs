//! The info keys that a communicator keeps.

use crate::memory::device;
use crate::object::Info;

pub(super) const MEMORY_KINDS_KEY: &str = "mpi_memory_alloc_kinds";
pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const ASSERTED_KINDS_KEY: &str = "mpi_assert_memory_alloc_kinds";

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

#[derive(Default)]
pub(super) struct Hints {
    asserted: [bool; ASSERTIONS.len()],
    asserted_kinds: Option<Box<str>>,
    /// What the members share, if the communicator came from a split by hardware.
    pub resource: Option<&'static str>,
}

/// The value of the key `mpi_memory_alloc_kinds`: the memory that buffers may be in.
pub fn memory_kinds() -> String {
    device::driver_name().map_or_else(|| "mpi,system".into(), |name| format!("mpi,system,{name}"))
}

/// Whether buffers may be in a kind of memory, with or without a restriction after a colon.
pub fn is_supported_kind(kind: &str) -> bool {
    match kind.trim() {
        "cuda" | "cuda:device" | "cuda:managed" | "cuda:host" => device::load_cuda(),
        kind => matches!(kind, "mpi" | "system" | "mpi:alloc_mem" | "mpi:win_allocate" | "mpi:win_allocate_shared"),
    }
}

impl Hints {
    /// Unknown keys and malformed values change nothing.
    pub fn update(&mut self, info: &Info) {
        if info.is_empty() {
            return;
        }
        for (key, asserted) in ASSERTIONS.iter().zip(&mut self.asserted) {
            *asserted = info.flag(key).unwrap_or(*asserted);
        }
        if let Some(kinds) = info.get(ASSERTED_KINDS_KEY).filter(|kinds| kinds.split(',').all(is_supported_kind)) {
            self.asserted_kinds = Some(kinds.into());
        }
    }

    pub fn to_info(&self) -> Info {
        let mut info = Info::default();
        for (key, asserted) in ASSERTIONS.iter().zip(self.asserted) {
            info.set(*key, asserted.to_string());
        }
        info.set(MEMORY_KINDS_KEY, memory_kinds());
        if let Some(kinds) = &self.asserted_kinds {
            info.set(ASSERTED_KINDS_KEY, &**kinds);
        }
        if let Some(resource) = self.resource {
            info.set(RESOURCE_KEY, resource);
        }
        info
    }
}
