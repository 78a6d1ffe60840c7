//! Accesses to one place of a window that nothing orders, of which one writes and not both are atomic.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::findings;
use crate::datatype::Predefined;
use crate::op::Builtin;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Get,
    Put,
    Fetch,
    Update,
}

impl Effect {
    pub fn writes(self) -> bool {
        matches!(self, Self::Put | Self::Update)
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        (self.writes() || other.writes()) && [self, other].iter().any(|it| matches!(it, Self::Get | Self::Put))
    }
}

/// An access, as its origin tells its target. Only those of one `period` can meet: under locks it counts the barriers
/// before the access, and otherwise it is the greatest.
#[derive(Serialize, Deserialize)]
pub struct Access {
    pub origin: u32,
    pub effect: Effect,
    pub period: u64,
    pub runs: Vec<Range<usize>>,
    pub call: String,
    pub basic: Option<Predefined>,
    pub op: Option<Builtin>,
}

impl Access {
    pub fn new(origin: u32, effect: Effect, period: u64, runs: &[Range<usize>], call: String) -> Self {
        Self { origin, effect, period, runs: runs.into(), call, basic: None, op: None }
    }

    /// Only updates with one operation on one type are atomic. Compare-and-swap counts as a replacement.
    fn conflicts_with(&self, other: &Self) -> bool {
        let are_updates = self.effect == Effect::Update && other.effect == Effect::Update;
        self.effect.conflicts_with(other.effect) || are_updates && (self.basic, self.op) != (other.basic, other.op)
    }
}

pub fn note(mut calls: [(&str, u32); 2], bytes: Range<usize>, target: u32, window: &str) {
    calls.sort_unstable();
    let [(first, one), (second, other)] = calls;
    let origins = if one == other { format!("rank {one} reaches") } else { format!("ranks {one} and {other} reach") };
    let example = || format!("{origins} bytes {} to {} of rank {target} in {window}", bytes.start, bytes.end - 1);
    findings::note(format!("{first} conflicts with {second} in one epoch"), example);
}

/// At the target. Each origin has compared its own accesses.
pub fn find(accesses: &[Access], target: u32, window: &str) {
    let mut runs: Vec<_> = accesses.iter().flat_map(|it| it.runs.iter().map(move |run| (it, run))).collect();
    runs.sort_by_key(|(access, run)| (access.period, run.start));
    for period in runs.chunk_by(|a, b| a.0.period == b.0.period) {
        // For each effect, the run that reaches furthest.
        let mut furthest = [None::<(&Access, &Range<usize>)>; 4];
        for &(access, run) in period {
            for (other, earlier) in furthest.into_iter().flatten().filter(|(_, earlier)| earlier.end > run.start) {
                if other.origin != access.origin && other.conflicts_with(access) {
                    let calls = [access, other].map(|it| (it.call.as_str(), it.origin));
                    note(calls, run.start..run.end.min(earlier.end), target, window);
                }
            }
            let kept = &mut furthest[access.effect as usize];
            *kept = kept.filter(|(_, earlier)| earlier.end > run.end).or(Some((access, run)));
        }
    }
}
