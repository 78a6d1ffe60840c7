//! The stacks and findings that ranks have sent, merged for those that are alike.

use std::collections::BTreeMap;

use tercet::platform::stack;
use tercet::platform::symbols::Symbols;

use crate::process_table::ProcessTable;
use crate::stalls::Snapshot;

const MOST_DEATHS: usize = 8;
const MOST_BRANCHES: usize = 12;

#[derive(Default)]
pub struct Diagnoses {
    /// A rank and its stack, in the order of arrival.
    pub deaths: Vec<(usize, String)>,
    pub samples: BTreeMap<usize, String>,
    /// Each rank's findings and their examples.
    pub findings: BTreeMap<usize, Vec<(String, String)>>,
}

/// Such as `ranks 0-3,7`.
pub fn name(table: &ProcessTable, mut procs: Vec<usize>) -> String {
    procs.sort_unstable();
    procs.dedup();
    let snapshot = Snapshot::of_names(table);
    let worlds = procs.chunk_by(|&a, &b| table.procs[a].world == table.procs[b].world);
    worlds.map(|procs| snapshot.name(procs)).collect::<Vec<_>>().join(" and ")
}

/// The first value of each key and the ranks that have the key, in the order of their first appearance.
fn group<K: Ord, V>(items: impl Iterator<Item = (usize, K, V)>) -> Vec<(V, Vec<usize>)> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::new());
    for (proc, key, value) in items {
        let place = *places.entry(key).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (value, Vec::new())));
        groups[place].1.push(proc);
    }
    groups
}

/// Ranks that have the same calls, from the outermost.
type Branch<'a> = (&'a [String], &'a [usize]);

/// Writes the branches as a tree, which names ranks where they part.
fn write_tree(table: &ProcessTable, branches: &mut [Branch], indent: usize, is_new: bool, lines: &mut Vec<String>) {
    branches.sort_by_key(|(calls, _)| calls.first());
    let mut forks: Vec<_> = branches.chunk_by_mut(|a, b| a.0.first() == b.0.first()).collect();
    forks.sort_by_key(|fork| fork.iter().map(|(_, procs)| procs[0]).min());
    let (parts, surplus) = (is_new || forks.len() > 1, forks.len().saturating_sub(MOST_BRANCHES));
    for fork in forks.into_iter().take(MOST_BRANCHES) {
        let Some(call) = fork[0].0.first() else { continue };
        if parts {
            let procs = fork.iter().flat_map(|(_, procs)| procs.iter().copied()).collect();
            lines.push(format!("{:indent$}{}:", "", name(table, procs)));
        }
        let indent = indent + if parts { 2 } else { 0 };
        lines.push(format!("{:indent$}{call}", ""));
        fork.iter_mut().for_each(|(calls, _)| *calls = &calls[1..]);
        write_tree(table, fork, indent, false, lines);
    }
    lines.extend((surplus > 0).then(|| format!("{:indent$}and other ranks in {surplus} more places", "")));
}

impl Diagnoses {
    /// What is left to say when the job has ended.
    pub fn last_words(&self, table: &ProcessTable) -> Vec<String> {
        let (mut symbols, mut lines) = (Symbols::default(), Vec::new());
        // The address of a fault may differ from rank to rank.
        let alike = |text: &'_ str| {
            (text.split([' ', '\n']).next().map(str::to_owned), text.split_once('\n').map(|it| it.1.to_owned()))
        };
        let deaths = group(self.deaths.iter().map(|(proc, text)| (*proc, alike(text), text)));
        let surplus = deaths.len().saturating_sub(MOST_DEATHS);
        for (text, procs) in deaths.into_iter().take(MOST_DEATHS) {
            lines.push(format!("  {}: {}", name(table, procs), text.lines().next().unwrap_or_default()));
            lines.extend(stack::death(text, &mut symbols).iter().map(|line| format!("      {line}")));
        }
        lines.extend((surplus > 0).then(|| format!("  other ranks died in {surplus} more places")));
        let findings = self.findings.iter().flat_map(|(proc, all)| all.iter().map(|it| (*proc, &it.0, it)));
        for ((text, example), procs) in group(findings) {
            lines.push(format!("check: {} (on {})", symbols.with_lines(text), name(table, procs)));
            lines.extend((!example.is_empty()).then(|| format!("    first: {}", symbols.with_lines(example))));
        }
        lines
    }

    /// The ranks that could send a stack, and have not.
    pub fn silent(&self, table: &ProcessTable) -> Vec<usize> {
        (0..table.procs.len())
            .filter(|proc| table.procs[*proc].member.is_some() && !self.samples.contains_key(proc))
            .collect()
    }

    pub fn stacks(&self, table: &ProcessTable) -> String {
        let (mut symbols, mut lines) = (Symbols::default(), Vec::new());
        let outermost_first =
            |(text, procs): (&String, _)| (stack::calls(text, &mut symbols).into_iter().rev().collect(), procs);
        let alike = group(self.samples.iter().map(|(proc, text)| (*proc, text, text)));
        let stacks: Vec<(Vec<_>, Vec<_>)> = alike.into_iter().map(outermost_first).collect();
        let mut branches: Vec<Branch> = stacks.iter().map(|(calls, procs)| (&calls[..], &procs[..])).collect();
        write_tree(table, &mut branches, 2, true, &mut lines);
        let absent: Vec<_> = (0..table.procs.len()).filter(|proc| !self.samples.contains_key(proc)).collect();
        if !absent.is_empty() {
            lines.push(format!(
                "  {}: no answer (outside MPI's life, stopped, or SIGURG is taken)",
                name(table, absent)
            ));
        }
        lines.join("\n")
    }
}
