//! When a rank was in which kind of call, at a grain that coarsens as the job goes on.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const KINDS: [&str; 6] = ["point-to-point", "wait and test", "collective", "one-sided", "file", "other"];
const SLOTS: usize = 512;

/// A place in [`KINDS`].
pub fn kind_of(function: &str) -> usize {
    let name = function.trim_start_matches("MPI_").to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match () {
        () if has(&["file_"]) => 4,
        () if has(&["win_", "accumulate", "fetch_and", "and_swap"]) => 3,
        () if ["put", "get", "rput", "rget"].contains(&name.trim_end_matches("_c")) => 3,
        () if has(&["barrier", "bcast", "gather", "scatter", "alltoall", "reduce", "scan"]) => 2,
        () if has(&["send", "recv", "probe", "start", "pready", "parrived"]) => 0,
        () if name.starts_with("wait") || name.starts_with("test") => 1,
        () => 5,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    /// Each slot is two to this power nanoseconds long.
    pub grain: u64,
    /// The nanoseconds of each kind, slot after slot.
    pub spent: Vec<u64>,
}

impl Timeline {
    pub fn new() -> Self {
        Self { grain: 10, spent: vec![0; SLOTS * KINDS.len()] }
    }

    pub fn add(&mut self, kind: usize, Range { mut start, end }: Range<u64>) {
        while end >> self.grain >= SLOTS as u64 {
            self.coarsen();
        }
        while start < end {
            let slot = start >> self.grain;
            let next = end.min((slot + 1) << self.grain);
            self.spent[slot as usize * KINDS.len() + kind] += next - start;
            start = next;
        }
    }

    fn coarsen(&mut self) {
        for place in KINDS.len()..self.spent.len() {
            let (slot, kind) = (place / KINDS.len(), place % KINDS.len());
            self.spent[slot / 2 * KINDS.len() + kind] += std::mem::take(&mut self.spent[place]);
        }
        self.grain += 1;
    }

    /// The nanoseconds of a kind within `period`, taking each slot's as evenly spread.
    pub fn spent_in(&self, kind: usize, period: Range<f64>) -> f64 {
        let width = (1u64 << self.grain) as f64;
        let (first, last) = (period.start.max(0.0) / width, (period.end / width).min(SLOTS as f64));
        let share = |slot: usize| (last.min(slot as f64 + 1.0) - first.max(slot as f64)).max(0.0);
        (first as usize..last.ceil() as usize)
            .map(|slot| share(slot) * self.spent[slot * KINDS.len() + kind] as f64)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_stays_where_it_was_spent_as_the_grain_coarsens() {
        let mut timeline = Timeline::new();
        timeline.add(0, 100..5000);
        timeline.add(2, 1 << 30..3 << 30);
        timeline.add(0, (1 << 40) - 9..1 << 40);
        assert_eq!(timeline.spent.len(), SLOTS * KINDS.len());
        let (half, all) = (2f64.powi(39), 2f64.powi(41));
        let found = [(0, 0.0..half), (0, half..all), (2, 0.0..half), (2, half..all)];
        assert_eq!(found.map(|(kind, period)| timeline.spent_in(kind, period)), [4900.0, 9.0, 2f64.powi(31), 0.0]);
    }

    #[test]
    fn functions_fall_into_their_chapters() {
        let names = [
            "MPI_Isend",
            "MPI_Waitall",
            "MPI_Iallreduce_c",
            "MPI_Win_wait",
            "MPI_Get",
            "MPI_File_read",
            "MPI_Get_count",
        ];
        assert_eq!(names.map(kind_of), [0, 1, 2, 3, 3, 4, 5]);
    }
}
