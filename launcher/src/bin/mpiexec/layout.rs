//! How many ranks each program gets, and on which host each runs.

use tercet::boot::MOST_RANKS;

use crate::hosts::Host;
use crate::options::Options;
use crate::placement::{Machine, Policy};

pub struct Layout {
    pub remote_hosts: Vec<Host>,
    /// An index into `remote_hosts`, or `None` for this host.
    pub host_of_rank: Vec<Option<usize>>,
}

/// One round of ranks: each host with the number that it takes in a row.
fn turns(hosts: &[Host], per_node: Option<u32>) -> Vec<(&Host, u32)> {
    let is_first = |&(at, host): &(usize, &Host)| !hosts[..at].iter().any(|earlier| earlier.is_same(host));
    match per_node {
        Some(count) => hosts.iter().enumerate().filter(is_first).map(|(_, host)| (host, count)).collect(),
        None => hosts.iter().map(|host| (host, host.slots.unwrap_or(1))).collect(),
    }
}

fn total(turns: &[(&Host, u32)]) -> u32 {
    turns.iter().map(|(_, count)| *count).fold(0, u32::saturating_add)
}

impl Layout {
    /// Also gives a count to each program that has none.
    pub fn settle(options: &mut Options) -> Result<Self, String> {
        let policy = Policy::from_flags(&options.placement)?;
        // Other hosts are taken to be built like this one.
        let per_node = options.per_node.or(policy.ranks_per_node(|| Machine::this(&policy))?);
        let in_a_row = per_node.or(policy.is_by_node().then_some(1));
        let common =
            options.apps[0].hosts.clone().or(options.default_hosts.take()).unwrap_or_else(|| vec![Host::this()]);
        let slots = total(&turns(&common, None));
        options.universe_size = options.universe_size.or(Some(slots).filter(|&slots| slots > 1));

        let mut layout = Self { remote_hosts: Vec::new(), host_of_rank: Vec::new() };
        let (is_alone, mut on_common) = (options.apps.len() == 1, 0);
        for (number, app) in options.apps.iter_mut().enumerate() {
            let own = app.hosts.as_ref().filter(|_| number > 0);
            let hosts = own.unwrap_or(&common);
            if app.program.count == 0 {
                app.program.count = if is_alone { total(&turns(hosts, per_node)) } else { 1 };
            }
            if app.program.count > MOST_RANKS - layout.host_of_rank.len() as u32 {
                return Err(format!("a job can have at most {MOST_RANKS} ranks"));
            }
            // Programs that share hosts go on where the last one stopped.
            let (count, turns) = (app.program.count as usize, turns(hosts, in_a_row));
            let round = turns.iter().flat_map(|&(host, count)| std::iter::repeat_n(host, count as usize));
            round
                .cycle()
                .skip(if own.is_some() { 0 } else { on_common })
                .take(count)
                .for_each(|host| layout.add_rank(host));
            on_common += if own.is_some() { 0 } else { count };
        }
        match options.stdin_rank.filter(|&rank| rank as usize >= layout.host_of_rank.len()) {
            Some(rank) => Err(format!("--stdin names rank {rank}, but the last is {}", layout.host_of_rank.len() - 1)),
            None => Ok(layout),
        }
    }

    fn add_rank(&mut self, host: &Host) {
        let number = (!host.is_here).then(|| {
            self.remote_hosts.iter().rposition(|known| known.is_same(host)).unwrap_or_else(|| {
                self.remote_hosts.push(host.clone());
                self.remote_hosts.len() - 1
            })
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
            ("-H a,b --map-by ppr:3:node p", "aaabbb"),
            ("-H a,b -n 1 p : -host c -n 2 q : -n 2 r", "accba"),
        ] {
            let layout = Layout::settle(&mut Options::parse(line.split(' ').map(Into::into)).unwrap()).unwrap();
            let name = |host: &Option<usize>| host.map_or(".", |host| &layout.remote_hosts[host].name);
            assert_eq!(layout.host_of_rank.iter().map(name).collect::<String>(), expected, "{line}");
        }
    }
}
