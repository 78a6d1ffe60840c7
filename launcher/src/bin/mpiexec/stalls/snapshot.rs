//! What every rank is doing, with like ranks folded into one line.

use std::collections::BTreeMap;

use tercet::boot::stall::{Item, Role, Stall};

use crate::process_table::{Proc, ProcessTable};

const MOST_LINES: usize = 24;
const MOST_ITEMS: usize = 3;
const MOST_RANGES: usize = 6;
/// So few ranks get a line each, unless they wait for the same peers.
const FEW: usize = 4;

type Lock = (u64, Option<(u64, u32)>);

pub struct Snapshot<'a> {
    pub(super) table: &'a ProcessTable,
    /// The waiting threads of each rank.
    pub(super) stalls: Vec<Vec<&'a Stall>>,
    /// For a window's context and a target, a few of the ranks that hold the lock.
    pub(super) holders: BTreeMap<Lock, Vec<usize>>,
    worlds_of_jobs: BTreeMap<u64, usize>,
}

/// One waiting thread, or one rank that is not waiting.
#[derive(Clone)]
struct Row<'a> {
    proc: usize,
    stall: Option<&'a Stall>,
    items: Vec<&'a Item>,
}

fn activity(proc: &Proc) -> &'static str {
    match (proc.is_living(), proc.active, proc.starts) {
        (false, ..) => "exited",
        (true, true, _) => "running",
        (true, false, 0) => "running, before MPI_Init",
        (true, false, _) => "running, after MPI_Finalize",
    }
}

/// What is worth showing: which peer a collective happens to wait for is not, nor anything about MPI_Finalize's own.
fn shown(stall: &Stall) -> Vec<&Item> {
    let is_goodbye = |item: &Item| item.role == Role::Collective && stall.call == "MPI_Finalize";
    let mut items: Vec<_> = stall.items.iter().filter(|item| !is_goodbye(item)).collect();
    items.dedup_by(|a, b| a.role == Role::Collective && (a.role, a.context) == (b.role, b.context));
    items
}

pub(super) fn tag_words(tag: Option<i32>) -> String {
    tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
}

fn item_words(item: &Item, peer: &str) -> String {
    let (object, tag) = (&item.object, tag_words(item.tag));
    match item.role {
        Role::Receives => format!("waiting for a message from {peer} with {tag} on {object}"),
        Role::Sends => format!("sending to {peer} with {tag} on {object}"),
        Role::WantsLock => format!("waiting to lock {peer} of {object}"),
        Role::Collective => format!("waiting for the others on {object}"),
        Role::Keeps => format!("not receiving a message from {peer} with {tag} on {object}"),
        Role::HoldsLock => format!("holding a lock on {peer} of {object}"),
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(table: &'a ProcessTable, reports: impl Iterator<Item = (usize, &'a Stall)>) -> Self {
        let (mut stalls, mut holders) = (vec![Vec::new(); table.procs.len()], BTreeMap::new());
        for (proc, stall) in reports {
            stalls[proc].push(stall);
            let held = stall.items.iter().filter(|item| item.role == Role::HoldsLock);
            held.for_each(|item| {
                let known: &mut Vec<usize> = holders.entry((item.context, item.peer)).or_default();
                known.extend((known.len() < FEW).then_some(proc));
            });
        }
        let jobs = stalls.iter().zip(&table.procs).filter_map(|(stalls, proc)| Some((stalls.first()?.job, proc.world)));
        Self { table, worlds_of_jobs: jobs.collect(), stalls, holders }
    }

    /// Only for [`Snapshot::name`].
    pub fn of_names(table: &'a ProcessTable) -> Self {
        Self { table, stalls: Vec::new(), holders: BTreeMap::new(), worlds_of_jobs: BTreeMap::new() }
    }

    /// The rank of an item's peer, if it names one of ours.
    pub(super) fn peer_of(&self, item: &Item) -> Option<usize> {
        let (job, rank) = item.peer?;
        self.table.worlds[*self.worlds_of_jobs.get(&job)?].clone().nth(rank as usize)
    }

    /// Such as `ranks 0-3,7`, for rising ranks of one world.
    pub fn name(&self, procs: &[usize]) -> String {
        let rank = |proc: usize| self.table.procs[proc].rank;
        let range = |run: &[usize]| match *run {
            [first, .., last] => format!("{}-{}", rank(first), rank(last)),
            _ => rank(run[0]).to_string(),
        };
        let mut ranges: Vec<_> = procs.chunk_by(|a, b| a + 1 == *b).take(MOST_RANGES + 1).map(range).collect();
        if let Some(surplus) = ranges.get_mut(MOST_RANGES) {
            *surplus = format!("... ({} in all)", procs.len());
        }
        let ranks = format!("rank{} {}", if procs.len() > 1 { "s" } else { "" }, ranges.join(","));
        match self.table.procs[procs[0]].world {
            0 => ranks,
            world => format!("{ranks} of spawned job {world}"),
        }
    }

    /// The peers of one item of like rows: the same for all, or at the same distance from each.
    fn peer_words(&self, rows: &[Row], index: usize) -> String {
        let first = rows[0].items[index];
        if rows.iter().all(|row| row.items[index].peer == first.peer) {
            let outsider = if first.peer.is_some() { "a process of another job" } else { "any rank" };
            return self.peer_of(first).map_or(outsider.into(), |proc| self.name(&[proc]));
        }
        let world = &self.table.worlds[self.table.procs[rows[0].proc].world];
        let size = world.len();
        let distance = |row: &Row| {
            self.peer_of(row.items[index])
                .filter(|peer| world.contains(peer))
                .map(|peer| (peer + size - row.proc) % size)
        };
        match distance(&rows[0]).filter(|&first| rows.iter().all(|row| distance(row) == Some(first))) {
            Some(ahead) if ahead <= size / 2 => format!("its own rank + {ahead}"),
            Some(ahead) => format!("its own rank - {}", size - ahead),
            None => "various ranks".into(),
        }
    }

    fn line(&self, rows: &[Row], source_line: &mut impl FnMut(&str) -> String) -> String {
        let mut procs: Vec<_> = rows.iter().map(|row| row.proc).collect();
        procs.dedup();
        let Row { proc, stall, items } = &rows[0];
        let Some(stall) = stall else {
            return format!("  {}: {}", self.name(&procs), activity(&self.table.procs[*proc]));
        };
        let mut text = format!("  {}: in {} at {}", self.name(&procs), stall.call, source_line(&stall.place));
        for (index, item) in items.iter().enumerate().take(MOST_ITEMS) {
            text += &format!(
                "{}{}",
                if items.len() == 1 { ", " } else { "\n      " },
                item_words(item, &self.peer_words(rows, index))
            );
        }
        if items.len() > MOST_ITEMS {
            text += ", and more";
        }
        text
    }

    fn folded(&self) -> Vec<Vec<Row<'a>>> {
        let mut alike = BTreeMap::<_, Vec<Row>>::new();
        for (proc, (stalls, facts)) in self.stalls.iter().zip(&self.table.procs).enumerate() {
            for stall in stalls.iter().copied().map(Some).chain(stalls.is_empty().then_some(None)) {
                let items = stall.map(shown).unwrap_or_default();
                let outline: Vec<_> =
                    items.iter().take(MOST_ITEMS).map(|item| (item.role, &item.object, item.tag)).collect();
                let call = stall.map(|stall| (&stall.call, &stall.place));
                alike.entry((facts.world, activity(facts), call, outline)).or_default().push(Row {
                    proc,
                    stall,
                    items,
                });
            }
        }
        let peers = |row: &Row| {
            Vec::from_iter(row.items.iter().filter(|item| item.role != Role::Collective).map(|item| item.peer))
        };
        let mut groups = Vec::new();
        for rows in alike.into_values() {
            if rows.len() <= FEW {
                groups.extend(rows.chunk_by(|a, b| peers(a) == peers(b)).map(<[_]>::to_vec));
            } else {
                groups.push(rows);
            }
        }
        groups.sort_by_key(|rows| rows[0].proc);
        groups
    }

    /// `source_line` turns a caller's place into words. It is asked once for each.
    pub fn render(&self, source_line: impl Fn(&str) -> String) -> String {
        let mut known = BTreeMap::new();
        let mut source_line = |place: &str| known.entry(place.to_owned()).or_insert_with(|| source_line(place)).clone();
        let groups = self.folded();
        let mut lines: Vec<_> = groups.iter().take(MOST_LINES).map(|rows| self.line(rows, &mut source_line)).collect();
        if groups.len() > MOST_LINES {
            lines.push(format!("  and {} more lines like these", groups.len() - MOST_LINES));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_of_a_thousand_ranks_folds_into_one_line() {
        let mut table = ProcessTable::default();
        table.procs.extend((0..1000).map(|rank| Proc::new(0, rank, 0, "ring".into())));
        table.worlds.push(0..1000);
        let receive =
            |from| Item { role: Role::Receives, context: 1, object: "C".into(), peer: Some((0, from)), tag: None };
        let stall = |rank: u32| Stall {
            call: "MPI_Recv".into(),
            items: vec![receive((rank + 999) % 1000)],
            ..Stall::default()
        };
        let stalls: Vec<_> = (0..1000).map(stall).collect();
        let snapshot = Snapshot::new(&table, stalls.iter().enumerate());
        assert_eq!(
            snapshot.render(|_| "ring.c:9".into()),
            "  ranks 0-999: in MPI_Recv at ring.c:9, waiting for a message from its own rank - 1 with any tag on C"
        );
        assert_eq!(
            snapshot.causes(),
            ["1000 ranks wait for each other in a cycle: 0 -> 999 -> 998 -> 997 -> ... -> 0"]
        );
    }
}
