//! Splitting a number of processes into dimensions that are as equal as can be.

use crate::ensure;
use crate::error::Result;

/// Replaces the zeros in `dimensions`, largest first, so that the product of all is `nodes`.
///
/// Of all ways, it takes that with the least difference between the largest and the smallest, and of those the one
/// whose smallest dimensions are the largest.
pub fn fill_dimensions(nodes: i32, dimensions: &mut [i32]) -> Result<()> {
    ensure!(nodes > 0, Arg, "nnodes is {nodes}, but must be at least 1");
    let mut rest = nodes;
    for (index, &length) in dimensions.iter().enumerate().filter(|&(_, &length)| length != 0) {
        ensure!(length > 0, Dims, "dims[{index}] is {length}, but must be at least 0");
        ensure!(rest % length == 0, Dims, "with dims[{index}] = {length}, the given dims do not divide {nodes} nodes");
        rest /= length;
    }
    let free = dimensions.iter().filter(|&&length| length == 0).count();
    ensure!(free > 0 || rest == 1, Dims, "dims has no 0 to replace, and its product is not {nodes}");
    let mut factors = balanced_factors(rest as u32, free).into_iter();
    for length in dimensions.iter_mut().filter(|length| **length == 0) {
        *length = factors.next().unwrap_or(1) as i32;
    }
    Ok(())
}

/// In rising order, with repeats.
fn prime_factors(mut number: u32) -> Vec<u32> {
    let (mut primes, mut candidate) = (Vec::new(), 2);
    while candidate <= number / candidate {
        if number.is_multiple_of(candidate) {
            primes.push(candidate);
            number /= candidate;
        } else {
            candidate += 1 + candidate % 2;
        }
    }
    primes.extend((number > 1).then_some(number));
    primes
}

/// At most `count` factors in falling order; the missing ones are 1.
fn balanced_factors(number: u32, count: usize) -> Vec<u32> {
    let primes = prime_factors(number);
    if primes.len() <= count {
        return primes.into_iter().rev().collect();
    }
    let mut divisors = vec![1];
    for powers in primes.chunk_by(|a, b| a == b) {
        let known = divisors.len();
        for at in 0..known * powers.len() {
            divisors.push(divisors[at] * powers[0]);
        }
    }
    divisors.sort_unstable();
    let mut search =
        Search { primes: &primes, divisors: &divisors, chosen: vec![], best: vec![], best_spread: u32::MAX };
    search.extend(number, count as u32);
    search.best
}

/// Branch and bound over falling sequences of divisors, in dictionary order.
struct Search<'a> {
    primes: &'a [u32],
    divisors: &'a [u32],
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_spread: u32,
}

impl Search<'_> {
    fn extend(&mut self, rest: u32, slots: u32) {
        let largest_prime = self.primes.iter().rfind(|&&prime| rest.is_multiple_of(prime)).map_or(1, |&prime| prime);
        let ceiling = self.chosen.last().map_or(rest, |&last| last.min(rest));
        let too_small = |&factor: &u32| factor < largest_prime || factor.saturating_pow(slots) < rest;
        let candidates = self.divisors[self.divisors.partition_point(too_small)..].iter().copied();
        for factor in candidates.take_while(|&factor| factor <= ceiling).filter(|&factor| rest.is_multiple_of(factor)) {
            let largest = self.chosen.first().map_or(factor, |&first| first);
            // The least that the smallest factor may be, for a result that can match the best.
            let floor = largest.saturating_sub(self.best_spread);
            if factor < floor {
                continue;
            }
            if floor.saturating_pow(slots - 1) > rest / factor {
                break;
            }
            self.chosen.push(factor);
            if slots > 1 {
                self.extend(rest / factor, slots - 1);
            } else if factor > floor || self.chosen.iter().rev().gt(self.best.iter().rev()) {
                self.best.clone_from(&self.chosen);
                self.best_spread = largest - factor;
            }
            self.chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(nodes: i32, dimensions: &[i32]) -> Option<Vec<i32>> {
        let mut dimensions = dimensions.to_vec();
        fill_dimensions(nodes, &mut dimensions).ok().map(|()| dimensions)
    }

    fn all_ways(number: i32, count: usize, ceiling: i32) -> Vec<Vec<i32>> {
        if count == 0 {
            return if number == 1 { vec![vec![]] } else { vec![] };
        }
        let firsts = (1..=ceiling.min(number)).filter(|first| number % first == 0);
        let ways =
            |first| all_ways(number / first, count - 1, first).into_iter().map(move |way| [vec![first], way].concat());
        firsts.flat_map(ways).collect()
    }

    #[test]
    fn agrees_with_trying_every_way() {
        for (nodes, count) in (1..=1500).flat_map(|nodes| (1..=5).map(move |count| (nodes, count))) {
            let best = all_ways(nodes, count, nodes).into_iter().min_by_key(|way| {
                (way[0] - way[count - 1], way.iter().rev().map(|length| -length).collect::<Vec<_>>())
            });
            assert_eq!(filled(nodes, &vec![0; count]), best, "{nodes} in {count}");
        }
    }

    #[test]
    fn huge_numbers_are_quick() {
        assert_eq!(filled(i32::MAX, &[0, 0]), Some(vec![i32::MAX, 1]));
        assert_eq!(filled(1 << 30, &[0; 3]), Some(vec![1024; 3]));
        for count in 1..40 {
            assert_eq!(filled(2_095_133_040, &vec![0; count]).unwrap().iter().product::<i32>(), 2_095_133_040);
        }
    }

    #[test]
    fn given_dimensions_stay() {
        assert_eq!(filled(60, &[0, 5, 0]), Some(vec![4, 5, 3]));
        assert_eq!(filled(1, &[]), Some(vec![]));
        assert_eq!([filled(8, &[3, 0]), filled(8, &[2, 2]), filled(8, &[-1, 0])], [None, None, None]);
    }
}
