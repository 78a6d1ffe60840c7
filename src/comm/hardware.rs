//! Splitting a communicator by what its processes share.

use rustc_hash::FxHashSet;

pub use super::hints::RESOURCE_KEY;
use super::{Communicator, ProcessSet};
use crate::coll::plain;
use crate::error::Result;
use crate::object::Info;
use crate::platform::cpus::{self, CpuSet, Level, instance};

const PROCESS_SET_KEY: &str = "mpi_pset_name";

/// The largest first, under the names that programs know from hwloc.
const RESOURCES: [(&str, Level); 8] = [
    ("hwloc://Machine", Level::Machine),
    ("hwloc://Package", Level::Socket),
    ("hwloc://NUMANode", Level::Numa),
    ("hwloc://L3Cache", Level::Cache(3)),
    ("hwloc://L2Cache", Level::Cache(2)),
    ("hwloc://L1Cache", Level::Cache(1)),
    ("hwloc://Core", Level::Core),
    ("hwloc://PU", Level::Thread),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
}

fn level_named(name: &str) -> Option<Level> {
    let bare = |name: &str| name.trim().trim_start_matches("hwloc://").to_ascii_lowercase();
    match bare(name).as_str() {
        "mpi_shared_memory" => Some(Level::Machine),
        "socket" => Some(Level::Socket),
        "hwthread" => Some(Level::Thread),
        name => RESOURCES.iter().find(|(known, _)| bare(known) == name).map(|&(_, level)| level),
    }
}

/// For each kind of hardware, whether this process is confined to one instance of it.
pub fn confinement() -> Info {
    let allowed = cpus::allowed(0);
    RESOURCES.iter().map(|&(name, level)| (name, instance(&allowed, level).is_some().to_string())).collect()
}

impl Communicator {
    /// `None` for a process that gives no type, or does not keep to one instance of the resource.
    pub async fn split_by_type(&self, split_type: Option<SplitType>, key: i32, info: &Info) -> Result<Option<Self>> {
        // Processes without a type cannot know that the others' is unguided, so this exchange is made for every type.
        let unguided = (split_type == Some(SplitType::HardwareUnguided)).then(|| {
            let allowed = cpus::allowed(0);
            RESOURCES.map(|(_, level)| self.colour_of(&allowed, level))
        });
        let everyones = plain::allgather_encoded(self.team().local().now(), unguided).await?;
        let dividing = unguided.and_then(|own| {
            let divides = |&at: &usize| everyones.iter().flatten().any(|other| other[at] != own[at]);
            (0..RESOURCES.len()).find(divides).map(|at| (RESOURCES[at].0, own[at]))
        });
        let colour = match (split_type, info.get(RESOURCE_KEY)) {
            (Some(SplitType::Shared), _) => Some(self.node_colour()),
            (Some(SplitType::HardwareUnguided), _) => dividing.and_then(|(_, instance)| instance),
            (Some(_), Some(name)) => level_named(name).and_then(|level| self.colour_of(&cpus::allowed(0), level)),
            (Some(SplitType::ResourceGuided), None) => info.get(PROCESS_SET_KEY).and_then(|name| self.colour_in(name)),
            (Some(SplitType::HardwareGuided) | None, _) => None,
        };
        Ok(self.split(colour, key).await?.inspect(|part| {
            part.set_info(info);
            part.hints.lock().resource = dividing.map(|(name, _)| name);
        }))
    }

    /// The number of this process's node. Its first rank would do too, but could overflow a colour in `colour_of`.
    fn node_colour(&self) -> i32 {
        let before = self.group().iter().take_while(|&peer| !self.endpoint().peers().is_local(peer));
        before.map(|peer| self.endpoint().peers().address_of(peer).node).collect::<FxHashSet<_>>().len() as i32
    }

    /// Tells an instance from the others, on all nodes.
    fn colour_of(&self, allowed: &CpuSet, level: Level) -> Option<i32> {
        instance(allowed, level).map(|number| self.node_colour() * cpus::MOST_CPUS as i32 + number)
    }

    /// The first rank that is in the same process set as this process. Only sessions have process sets.
    fn colour_in(&self, process_set: &str) -> Option<i32> {
        let members = self.session().and(ProcessSet::named(process_set).ok())?.members(self.endpoint());
        self.group().iter().position(|peer| members.rank_of(peer).is_some()).map(|rank| rank as i32)
    }
}
