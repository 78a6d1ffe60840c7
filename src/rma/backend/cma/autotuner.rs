//! Chooses who copies a long operand: the kernel, or the two processes through the queue.
//!
//! Between cores that share a cache the queue is twice as fast, and between others the kernel may be. A guest cannot see
//! which holds, and its host may move it at any time, so the origin keeps measuring.

/// In each period, a few early operations try the path that has been losing. The first of them finds the caches cold.
/// Periods grow for as long as the winner stays.
const SHORTEST_PERIOD: u32 = 32;
const LONGEST_PERIOD: u32 = 1024;
const TRIALS: std::ops::Range<u32> = 4..7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Path {
    Kernel,
    Queue,
}

pub struct Autotuner {
    /// Seconds for a byte.
    costs: [f32; 2],
    operations: u32,
    period: u32,
    kernel_won: bool,
}

impl Default for Autotuner {
    fn default() -> Self {
        Self { costs: [f32::INFINITY; 2], operations: 0, period: SHORTEST_PERIOD, kernel_won: false }
    }
}

impl Autotuner {
    pub fn choose(&mut self) -> Path {
        let kernel_wins = self.costs[Path::Kernel as usize] < self.costs[Path::Queue as usize];
        if std::mem::replace(&mut self.kernel_won, kernel_wins) != kernel_wins {
            self.period = SHORTEST_PERIOD;
        }
        self.operations += 1;
        if self.operations >= self.period {
            (self.operations, self.period) = (0, LONGEST_PERIOD.min(2 * self.period));
        }
        if kernel_wins != TRIALS.contains(&self.operations) { Path::Kernel } else { Path::Queue }
    }

    /// Believes a gain at once, and a loss, which may have been an interrupt, a little at a time.
    pub fn note(&mut self, path: Path, cost: f32) {
        let known = &mut self.costs[path as usize];
        *known = cost.min(*known * 1.125);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 operations take the kernel, where that costs 1, and one in 50 is interrupted.
    fn by_kernel(autotuner: &mut Autotuner, queue_cost: f32) -> usize {
        let operation = |number| {
            let path = autotuner.choose();
            autotuner
                .note(path, if path == Path::Kernel { 1.0 } else { queue_cost } + f32::from(number % 50 == 0) * 100.0);
            path
        };
        (0..10_000).map(operation).filter(|&path| path == Path::Kernel).count()
    }

    #[test]
    fn the_choice_follows_the_costs_and_trials_are_rare() {
        let mut autotuner = Autotuner::default();
        assert!(by_kernel(&mut autotuner, 1.5) > 9_900);
        assert!(by_kernel(&mut autotuner, 0.5) < 1_100);
        assert!(by_kernel(&mut autotuner, 0.5) < 40);
        assert!(by_kernel(&mut autotuner, 2.0) > 9_900);
    }
}
