//! How many ranks each program gets, and on which host each runs.

use std::collections::HashMap;
use std::iter;

use tercet::boot::MOST_RANKS;
use tercet::platform::cpus::Level;

use crate::hosts::{self, Host};
use crate::options::Options;
use crate::placement::{Cores, Machine, Policy, RankBy};
use crate::{rank_file, text_file};

#[derive(Default)]
pub struct Layout {
    /// Each host that has ranks, in the order of their first.
    pub hosts: Vec<Host>,
    /// An index into `hosts`.
    pub host_of_rank: Vec<usize>,
    /// From a rank file.
    pub cores_of_rank: Vec<Option<Cores>>,
    numbers: HashMap<String, usize>,
}

/// One round of ranks: each host with the number that it takes.
fn turns(hosts: &[Host], per_node: Option<u32>, is_by_node: bool) -> Vec<(&Host, u32)> {
    if per_node.is_none() && !is_by_node {
        return hosts.iter().map(|host| (host, host.slots.unwrap_or(1))).collect();
    }
    hosts::merged(hosts).into_iter().map(|(host, slots)| (host, per_node.unwrap_or(slots))).collect()
}

fn total(turns: &[(&Host, u32)]) -> u32 {
    turns.iter().map(|(_, count)| *count).fold(0, u32::saturating_add)
}

/// Round after round. By node, the hosts that have slots left take one rank each in turn.
pub fn deal<'a>(turns: &[(&'a Host, u32)], is_by_node: bool) -> impl Iterator<Item = &'a Host> {
    let passes = if is_by_node { turns.iter().map(|&(_, count)| count).max().unwrap_or(0) } else { 1 };
    let pass = move |pass| {
        let share = move |count: u32| if is_by_node { usize::from(count > pass) } else { count as usize };
        turns.iter().flat_map(move |&(host, count)| iter::repeat_n(host, share(count)))
    };
    (0..passes).flat_map(pass).cycle()
}

/// Numbers the ranks host after host, or with the hosts taking turns.
fn renumber(placed: &mut [&Host], order: RankBy) {
    let (mut seen, mut keyed) = (HashMap::new(), Vec::new());
    for &host in placed.iter() {
        let number = seen.len();
        let (number, turn) = seen.entry(host.identity()).or_insert((number, 0));
        *turn += usize::from(order == RankBy::Unit(Level::Machine));
        keyed.push((*turn, *number, host));
    }
    keyed.sort_by_key(|&(turn, number, _)| (turn, number));
    placed.iter_mut().zip(keyed).for_each(|(placed, (.., host))| *placed = host);
}

impl Layout {
    /// Also gives a count to each program that has none, and leaves the first one's hosts as the default.
    pub fn settle(options: &mut Options) -> Result<Self, String> {
        let policy = Policy::from_flags(&options.placement)?;
        // Other hosts are taken to be built like this one.
        let per_node = options.per_node.or(policy.ranks_per_node(|| Machine::this(&policy))?);
        let is_by_node = policy.is_by_node() && per_node.is_none();
        let usable = |hosts: &Vec<Host>| {
            let hosts: Vec<_> = hosts.iter().filter(|host| !(options.no_local && host.is_here)).cloned().collect();
            if hosts.is_empty() { Err("no host is left for the ranks") } else { Ok(hosts) }
        };
        let common =
            usable(options.apps[0].hosts.as_ref().or(options.default_hosts.as_ref()).unwrap_or(&vec![Host::this()]))?;
        let slots = total(&turns(&common, None, false));
        options.universe_size = options.universe_size.or(Some(slots).filter(|&slots| slots > 1));
        let read = |path: &_| {
            rank_file::parse(&text_file::read(path)?, &common).map_err(|why| format!("{}: {why}", path.display()))
        };
        let listed = options.rank_file.as_deref().map(read).transpose()?;

        let mut layout = Self::default();
        let (is_alone, mut on_common) = (options.apps.len() == 1, 0);
        for (number, app) in options.apps.iter_mut().enumerate() {
            let own = app.hosts.as_ref().filter(|_| number > 0).map(usable).transpose()?;
            let turns = turns(own.as_ref().unwrap_or(&common), per_node, is_by_node);
            if app.program.count == 0 {
                app.program.count =
                    if is_alone { listed.as_ref().map_or(total(&turns), |all| all.len() as u32) } else { 1 };
            }
            let (first, count) = (layout.host_of_rank.len(), app.program.count as usize);
            if first + count > MOST_RANKS as usize {
                return Err(format!("a job can have at most {MOST_RANKS} ranks"));
            } else if let Some(listed) = &listed {
                for entry in listed
                    .get(first..first + count)
                    .ok_or(format!("rank {} has no line in the rank file", listed.len()))?
                {
                    layout.add_rank(&entry.host);
                    layout.cores_of_rank.push(entry.cores.clone());
                }
                continue;
            }
            // Programs that share hosts go on where the last one stopped.
            let dealt = deal(&turns, is_by_node).skip(if own.is_some() { 0 } else { on_common });
            let mut placed: Vec<&Host> = dealt.take(count).collect();
            policy.rank_by.inspect(|&order| renumber(&mut placed, order));
            placed.into_iter().for_each(|host| layout.add_rank(host));
            on_common += if own.is_some() { 0 } else { count };
        }
        options.default_hosts = Some(common);
        let size = layout.host_of_rank.len();
        let flag = if options.debugged.is_some() { "--debug" } else { "--stdin" };
        match options.readers.iter().find(|ranks| *ranks.start() as usize >= size) {
            Some(ranks) => Err(format!("{flag} names rank {}, but the last is {}", ranks.start(), size - 1)),
            None => Ok(layout),
        }
    }

    pub fn add_rank(&mut self, host: &Host) {
        let number = *self.numbers.entry(host.identity()).or_insert_with(|| {
            self.hosts.push(host.clone());
            self.hosts.len() - 1
        });
        self.host_of_rank.push(number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fill_slots_and_then_take_turns() {
        for (line, expected) in [
            ("-n 2 p", ".."),
            ("-H a,b -n 5 p", "ababa"),
            ("-H a:2,localhost,b:2 p", "aa.bb"),
            ("-H a:2,b -n 5 p", "aabaa"),
            ("-H a,a,b -ppn 2 p", "aabb"),
            ("-H a:2,b:2 --map-by node p", "abab"),
            ("-H a,b:3 --map-by node -n 6 p", "abbbab"),
            ("-H a:2,b:2 --rank-by node p", "abab"),
            ("-H a:2,b:2 --map-by node --rank-by slot -n 3 p", "aab"),
            ("-H localhost,a --nolocal -n 2 p", "aa"),
            ("-H a,b --map-by ppr:3:node p", "aaabbb"),
            ("-H a,b -n 1 p : -host c -n 2 q : -n 2 r", "accba"),
        ] {
            let layout = Layout::settle(&mut Options::parse(line.split(' ').map(Into::into)).unwrap()).unwrap();
            let name = |&host: &usize| if layout.hosts[host].is_here { "." } else { &layout.hosts[host].name };
            assert_eq!(layout.host_of_rank.iter().map(name).collect::<String>(), expected, "{line}");
        }
    }
}
