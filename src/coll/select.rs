//! The one place that chooses a collective's algorithm.
//!
//! Ranks may give different lengths by mistake. So a call is short, and takes steps that no length changes, until
//! `lengths` has verified it.

use super::prelude::*;
use crate::{config, error};

/// [`super::schedule::Traits::forced`] has this many bits for each operation: a row's number from 1, or 0.
const ROW_BITS: u32 = 4;

/// An operation takes its first row whose condition holds. `n` is the call's length once that is verified, and else 0.
macro_rules! table {
    (|$sched:ident, $call:ident, $n:ident| $($name:ident($collective:ident) -> $choice:ident {
        $($row:ident if $condition:expr, $when:literal;)* _ => $last:ident;
    })*) => {
        enum Operation { $($collective),* }

        /// The algorithms of each operation, and when each is taken.
        pub fn rows() -> Vec<(&'static str, Vec<(String, String)>)> {
            let row = |algorithm: &str, when: String| (algorithm.to_lowercase(), when);
            vec![$((stringify!($name), vec![$(row(stringify!($row), format!($when)),)* row(stringify!($last), "otherwise".into())])),*]
        }

        #[inline(always)]
        pub(super) fn forced_row(sched: &Schedule, call: Call) -> Option<usize> {
            let operation = match call { $(Call::$collective(_) => Operation::$collective,)* _ => return None };
            (sched.traits.forced as usize >> (operation as u32 * ROW_BITS) & ((1 << ROW_BITS) - 1)).checked_sub(1)
        }

        $(#[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum $choice { $($row,)* $last }

        #[inline(always)]
        #[allow(unused_variables)]
        pub(super) fn $name($sched: &Schedule, $call: &$collective) -> $choice {
            let $n = match ($sched.is_verified(), $call.call()) {
                (false, _) => 0,
                (true, call) => match forced_row($sched, call) {
                    Some(row) => return [$($choice::$row,)* $choice::$last][row],
                    None => call.length($sched.size),
                },
            };
            $(if $condition { return $choice::$row; })*
            $choice::$last
        })*
    };
}

table! { |sched, call, n|
    barrier(Barrier) -> BarrierBy {
        Tree if sched.is_inter() || sched.oversubscribed(), "oversubscribed, or two groups";
        _ => Dissemination;
    }
    bcast(Broadcast) -> BroadcastBy {
        Scatter if n > SHORT_BROADCAST && sched.size > FEW_RANKS && !sched.oversubscribed(),
            "n > {SHORT_BROADCAST}, P > {FEW_RANKS}, not oversubscribed";
        Pipeline if n > SEGMENT && sched.size > RADIX && !sched.oversubscribed(),
            "n > {SEGMENT}, P > {RADIX}, not oversubscribed";
        _ => Tree;
    }
    allgather(Allgather) -> AllgatherBy {
        Tree if n <= ALLGATHER_BRUCK_BLOCK && !sched.is_inter() && sched.oversubscribed(),
            "n <= {ALLGATHER_BRUCK_BLOCK}, oversubscribed";
        Bruck if !sched.is_inter() && sched.size > FEW_RANKS
            && (n <= ALLGATHER_BRUCK_BLOCK || sched.size >= RING_RANKS && n * sched.size as usize <= 2 * SEGMENT),
            "n <= {ALLGATHER_BRUCK_BLOCK} and P > {FEW_RANKS}, or P >= {RING_RANKS} and nP/2 <= {SEGMENT}";
        Ring if sched.size >= RING_RANKS && !sched.is_inter() && !sched.oversubscribed(),
            "P >= {RING_RANKS}, not oversubscribed";
        _ => Pairwise;
    }
    alltoall(Alltoall) -> AlltoallBy {
        Bruck if n <= ALLTOALL_BRUCK_BLOCK && sched.size >= ALLTOALL_BRUCK_RANKS && !sched.is_inter(),
            "n <= {ALLTOALL_BRUCK_BLOCK}, P >= {ALLTOALL_BRUCK_RANKS}; never the v and w forms";
        _ => Pairwise;
    }
    reduce(Reduce) -> ReduceBy {
        Direct if is_worth_slicing(sched, n, call.operands.input.count()) && sched.size > 2 && !sched.oversubscribed(),
            "as for allreduce, P > 2, not oversubscribed";
        Halving if is_divisible(sched, n, call.operands.input.count()) && sched.size > DIRECT_RANKS
            && !sched.oversubscribed(), "n as for direct, P > {DIRECT_RANKS}, not oversubscribed";
        _ => Tree;
    }
    allreduce(Allreduce) -> AllreduceBy {
        Direct if is_worth_slicing(sched, n, call.operands.input.count()),
            "n > {SHORT_VECTOR} (oversubscribed: {OVERSUBSCRIBED_SHORT_VECTOR}, between nodes: {REMOTE_SHORT_VECTOR}, \
             P = 2: {PAIR_SHORT_VECTOR}, both: {SEGMENT}), and P <= {FEW_RANKS}, or n/P >= {SLICE} and P <= {DIRECT_RANKS} or \
             oversubscribed";
        Tree if sched.is_inter() || sched.oversubscribed() || sched.hierarchical,
            "oversubscribed, two groups, or several nodes of several ranks";
        Halving if is_divisible(sched, n, call.operands.input.count()), "n as for direct";
        _ => Doubling;
    }
    reduce_scatter(ReduceScatter) -> ReduceScatterBy {
        Allreduce if sched.is_inter() || n <= SHORT_VECTOR && shuns_all_pairs(sched),
            "n <= {SHORT_VECTOR}, and P > {FEW_RANKS} or several nodes of several ranks; two groups";
        Halving if n < SLICE * sched.size as usize && (sched.size > DIRECT_RANKS || sched.hierarchical)
            && !sched.oversubscribed(),
            "n/P < {SLICE}, and P > {DIRECT_RANKS} or several nodes of several ranks, not oversubscribed";
        _ => Direct;
    }
    scan(Scan) -> ScanBy {
        Chain if n > short_scan(sched), "n/P > {SLICE} (between nodes, or P = 2: {CHAIN_SEGMENT})";
        _ => Doubling;
    }
}

#[inline(always)]
fn short_vector(sched: &Schedule) -> usize {
    match (sched.oversubscribed(), sched.traits.spans_nodes) {
        (true, _) => OVERSUBSCRIBED_SHORT_VECTOR,
        (_, true) if sched.size == 2 => SEGMENT,
        (_, true) => REMOTE_SHORT_VECTOR,
        _ if sched.size == 2 => PAIR_SHORT_VECTOR,
        _ => SHORT_VECTOR,
    }
}

#[inline(always)]
fn short_scan(sched: &Schedule) -> usize {
    sched.size as usize * if sched.traits.spans_nodes || sched.size == 2 { CHAIN_SEGMENT } else { SLICE }
}

/// Whether a vector is long enough to be shared out among the ranks.
#[inline(always)]
fn is_divisible(sched: &Schedule, bytes: usize, count: usize) -> bool {
    bytes > short_vector(sched) && !sched.is_inter() && !sched.hierarchical && count >= sched.size as usize
}

/// Whether each rank had better reduce a slice of its own, straight from all the others.
#[inline(always)]
fn is_worth_slicing(sched: &Schedule, bytes: usize, count: usize) -> bool {
    let affords_all_pairs =
        || bytes / sched.size as usize >= SLICE && (sched.size <= DIRECT_RANKS || sched.oversubscribed());
    is_divisible(sched, bytes, count) && (sched.size <= FEW_RANKS || affords_all_pairs())
}

/// Whether a short reduce-scatter is not worth a message between each pair of ranks.
fn shuns_all_pairs(sched: &Schedule) -> bool {
    sched.hierarchical || sched.size > FEW_RANKS
}

/// The segment of a reduction up a tree. A large family keeps several partial results.
#[inline(always)]
pub(super) fn tree_segment(sched: &Schedule) -> usize {
    if sched.size > RADIX || sched.is_inter() { SEGMENT / 4 } else { SEGMENT }
}

/// The greatest length that is left unverified. `None` if the steps are the same for every length.
#[inline(always)]
pub(super) fn longest_short(sched: &Schedule, call: Call) -> Option<usize> {
    let (size, inter, nodes) = (sched.size, sched.is_inter(), sched.hierarchical);
    let longest = match call {
        _ if size == 1 && !inter || inter && call.root() == Some(Root::Beside) => return None,
        _ if sched.traits.forced != 0 && forced_row(sched, call).is_some() => Some(0),
        Call::Broadcast(_) if inter => Some(SEGMENT),
        Call::Broadcast(_) if sched.oversubscribed() => None,
        Call::Broadcast(_) if size > FEW_RANKS => Some(SHORT_BROADCAST),
        Call::Broadcast(_) if nodes => Some(NODE_SEGMENT),
        Call::Broadcast(_) => (size > RADIX).then_some(SEGMENT),
        Call::Gather(&Gather { even, .. }) | Call::Scatter(&Scatter { even, .. }) => {
            (even && nodes).then_some(RELAYED_BLOCK)
        }
        Call::Allgather(_) => {
            (!inter && (size > FEW_RANKS || sched.oversubscribed() || nodes)).then_some(ALLGATHER_BRUCK_BLOCK)
        }
        Call::Alltoall(call) if !call.receive.are_even() => (!inter && size > DENSE_RANKS).then_some(0),
        Call::Alltoall(_) => (!inter && size >= ALLTOALL_BRUCK_RANKS).then_some(ALLTOALL_BRUCK_BLOCK),
        Call::Reduce(_) | Call::Allreduce(_) | Call::ReduceScatter(_) if inter => Some(tree_segment(sched)),
        Call::Reduce(_) | Call::Allreduce(_) if nodes => Some(PORTABLE_VECTOR),
        Call::Reduce(_) if size == 2 || sched.oversubscribed() => Some(tree_segment(sched)),
        Call::Reduce(_) | Call::Allreduce(_) => Some(short_vector(sched)),
        Call::ReduceScatter(_) if shuns_all_pairs(sched) => Some(SHORT_VECTOR),
        // No block may be longer than a slice.
        Call::ReduceScatter(call) => {
            Some(SEGMENT / size as usize * if call.ends.is_none() { size as usize } else { 1 })
        }
        Call::Scan(_) => Some(short_scan(sched)),
        Call::Barrier(_) | Call::NeighbourExchange(_) => None,
    };
    // UCC need not notice mismatched lengths, so it gets only verified ones.
    if sched.traits.ucc && suits_ucc(call) { Some(longest.unwrap_or(usize::MAX).min(PORTABLE_VECTOR)) } else { longest }
}

#[inline(always)]
pub(super) fn suits_ucc(call: Call) -> bool {
    match call {
        Call::Allgather(Allgather { receive, .. }) | Call::Alltoall(Alltoall { receive, .. }) => receive.are_even(),
        _ => matches!(call, Call::Broadcast(_) | Call::Reduce(_) | Call::Allreduce(_)),
    }
}

/// The rows that this process's setting forces.
pub fn forced() -> Result<u32> {
    parse(&config::COLLECTIVE_ALGORITHMS.text())
}

pub(super) fn parse(list: &str) -> Result<u32> {
    list.split_terminator(',').try_fold(0, |forced, entry| {
        let (operation, algorithm) = entry.trim().split_once('=').unwrap_or_default();
        let place = (0..).zip(rows()).find(|(_, (name, _))| *name == operation).and_then(|(number, (_, rows))| {
            Some((number * ROW_BITS, rows.iter().position(|(name, _)| name == algorithm)? as u32 + 1))
        });
        let name = config::COLLECTIVE_ALGORITHMS.name;
        let (shift, row) =
            place.ok_or_else(|| error!(Arg, "{name} has \"{entry}\", not an operation=algorithm of `tercet info`"))?;
        Ok(forced & !(((1 << ROW_BITS) - 1) << shift) | row << shift)
    })
}
