//! Ordered sets of processes.

use once_cell::race::OnceBox;

use crate::sync::Shared;

/// A position in a group.
pub type Rank = u32;

/// A process, as this process numbers it: its own job's ranks first, then others as it meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

/// Evenly spaced members, the usual case, take no memory.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    first: u32,
    /// Wraps around, to count down.
    stride: u32,
    listed: Option<Shared<Listed>>,
}

#[derive(Debug)]
struct Listed {
    peers: Box<[Peer]>,
    ranks_by_peer: OnceBox<Vec<Rank>>,
}

impl Group {
    pub const fn empty() -> Self {
        Self::consecutive(Peer(0), 0)
    }

    pub const fn consecutive(first: Peer, size: u32) -> Self {
        Self { size, first: first.0, stride: 1, listed: None }
    }

    /// No peer may be listed twice.
    pub fn from_peers(peers: Vec<Peer>) -> Self {
        let size = peers.len() as u32;
        let (first, stride) = match peers[..] {
            [] => (0, 1),
            [only] => (only.0, 1),
            [first, second, ..] => (first.0, second.0.wrapping_sub(first.0)),
        };
        if peers.windows(2).all(|pair| pair[1].0.wrapping_sub(pair[0].0) == stride) {
            return Self { size, first, stride, listed: None };
        }
        Self {
            size,
            first,
            stride,
            listed: Some(Shared::new(Listed { peers: peers.into(), ranks_by_peer: OnceBox::new() })),
        }
    }

    /// The `size` members from rank `first` on, `step` ranks apart. The group must have them all.
    pub fn every(&self, first: Rank, step: i32, size: u32) -> Self {
        if self.listed.is_some() || size < 2 {
            return (0..size).map(|index| self.peer(first.wrapping_add(index.wrapping_mul(step as u32)))).collect();
        }
        Self { size, first: self.peer(first).0, stride: self.stride.wrapping_mul(step as u32), listed: None }
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    #[inline(always)]
    pub fn peer(&self, rank: Rank) -> Peer {
        debug_assert!(rank < self.size);
        match &self.listed {
            None => Peer(self.first.wrapping_add(rank.wrapping_mul(self.stride))),
            Some(listed) => listed.peers[rank as usize],
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        let Some(listed) = &self.listed else {
            let (distance, stride) = (i64::from(peer.0) - i64::from(self.first), i64::from(self.stride as i32));
            return Rank::try_from(distance / stride).ok().filter(|&rank| distance % stride == 0 && rank < self.size);
        };
        let ranks = listed.ranks_by_peer.get_or_init(|| {
            let mut ranks: Vec<Rank> = (0..self.size).collect();
            ranks.sort_unstable_by_key(|&rank| self.peer(rank));
            Box::new(ranks)
        });
        ranks.binary_search_by_key(&peer, |&rank| self.peer(rank)).ok().map(|at| ranks[at])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Peer> + DoubleEndedIterator + Clone + '_ {
        (0..self.size).map(|rank| self.peer(rank))
    }
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self::from_peers(peers.into_iter().collect())
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        match (&self.listed, &other.listed) {
            _ if self.size != other.size => false,
            (Some(own), Some(others)) => Shared::same(own, others) || own.peers == others.peers,
            // Evenly spaced members are never listed.
            (None, None) => self.iter().take(2).eq(other.iter().take(2)),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_and_peers_are_inverses() {
        for members in [&[][..], &[4], &[1, 4, 7], &[9, 6, 3, 0], &[5, 1, 8, 2]] {
            let group: Group = members.iter().map(|&n| Peer(n)).collect();
            assert!(group.iter().map(|peer| peer.0).eq(members.iter().copied()));
            for n in 0..12 {
                assert_eq!(group.rank_of(Peer(n)), members.iter().position(|&m| m == n).map(|at| at as Rank));
            }
        }
    }
}
