//! Where one algorithm gives way to another. Only values that are equal on all ranks may be compared with these.

/// Unit tests shrink the scale, to reach every algorithm with little data.
const KIB: usize = if cfg!(test) { 16 } else { 1024 };

/// Children per level of a tree, plus one.
pub const RADIX: u32 = 4;
/// The same when ranks outnumber cores, where each level costs a context switch.
pub const OVERSUBSCRIBED_RADIX: u32 = 64;

/// Calls after which a team has earned shared memory: a few times what mapping it costs.
pub const CALLS_BEFORE_SHM: u64 = 256;
pub const OVERSUBSCRIBED_CALLS_BEFORE_SHM: u64 = 32;
/// The largest family of the tree in shared memory. A rank fetches that many lines at once in the time of a further level.
pub const SHM_RADIX: u32 = 16;
/// The rooted calls in shared memory by which a rank may run ahead of another, and the most data of each.
pub const SHM_DEPTH: usize = if cfg!(test) { 4 } else { 32 };
pub const SHM_CELL: usize = 2 * SLICE;
/// The most data that a rank puts in shared memory at a time in other calls.
pub const SHM_STAGE: usize = 64 * KIB;
pub const OVERSUBSCRIBED_SHM_STAGE: usize = 256 * KIB;
/// From this average block on, an all-to-all or a reduce-scatter there gives each pair of ranks lines of its own.
pub const SHORTEST_BOXED: usize = if cfg!(test) { 32 } else { 512 };
/// How many nonblocking calls of a team can be in shared memory at once.
pub const NONBLOCKING_LANES: usize = 4;

/// Up to this many ranks, talking to everyone directly beats forwarding.
pub const FEW_RANKS: u32 = 8;
/// Up to this many, a long reduction affords a message between each pair of ranks.
pub const DIRECT_RANKS: u32 = 16;
/// Up to this many, sending the empty blocks of an all-to-all costs less than agreeing to leave them out.
pub const DENSE_RANKS: u32 = if cfg!(test) { 6 } else { 32 };
/// Transfers that a rank keeps under way where it could start one with every other rank.
pub const WINDOW: usize = KIB / 8;

/// Long data moves in segments of this size, so that it is still in the cache for its next step.
pub const SEGMENT: usize = 512 * KIB;
/// Up to here a broadcast on many ranks goes whole down a tree; a longer one is shared out among them.
pub const SHORT_BROADCAST: usize = 64 * KIB;
/// The segment of a scan, whose pipeline is as deep as the team is large.
pub const CHAIN_SEGMENT: usize = 32 * KIB;
/// The least data for which a message of its own to each rank is worth its latency.
pub const SLICE: usize = 4 * KIB;
/// A longer block waits for its receive, and then moves fastest while both ranks attend to it.
pub const LONG_BLOCK: usize = 64 * KIB;
/// Up to here a vector is reduced whole; a longer one is shared out among the ranks.
pub const SHORT_VECTOR: usize = 8 * KIB;
/// The same when ranks outnumber cores.
pub const OVERSUBSCRIBED_SHORT_VECTOR: usize = 64 * KIB;
/// The same for two ranks, which move no less data by sharing it out.
pub const PAIR_SHORT_VECTOR: usize = 128 * KIB;

/// The largest average block that an allgather forwards in Bruck's way.
pub const ALLGATHER_BRUCK_BLOCK: usize = KIB;
/// The largest block that an all-to-all forwards in Bruck's way, and the fewest ranks.
pub const ALLTOALL_BRUCK_BLOCK: usize = 128;
pub const ALLTOALL_BRUCK_RANKS: u32 = 24;
/// From this many ranks, long blocks of an allgather go round a ring, which keeps two links busy instead of all.
pub const RING_RANKS: u32 = 32;

/// Between nodes a step costs far more, so a vector stays whole for longer.
pub const REMOTE_SHORT_VECTOR: usize = 64 * KIB;
/// Up to here a reduction gives the same bits however the ranks are divided among nodes.
pub const PORTABLE_VECTOR: usize = 4 * KIB;
/// The segment of the pipeline that runs within and between nodes.
pub const NODE_SEGMENT: usize = 256 * KIB;
/// The largest block that goes through the leaders of nodes in a gather or scatter.
pub const RELAYED_BLOCK: usize = KIB;
/// The largest block of an all-to-all that crosses the network together with the rest of its node's.
pub const AGGREGATED_BLOCK: usize = 2048;
