//! Open MPI's rank files, which give each rank its host and its cores.

use std::collections::BTreeMap;

use crate::hosts::{self, Host};
use crate::placement::Cores;
use crate::text_file;

pub struct Entry {
    pub host: Host,
    pub cores: Option<Cores>,
}

fn parse_line(line: &str, known: &[Host]) -> Result<(u32, Entry), String> {
    let tight = |text: String, mark: &str| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let spaced = [",", "-", ":", ";"].into_iter().fold(line.to_ascii_lowercase(), tight).replace('=', " = ");
    let (rank, name, cores) = match spaced.split_whitespace().collect::<Vec<_>>()[..] {
        ["rank", rank, "=", name] => (rank, name, None),
        ["rank", rank, "=", name, "slot" | "slots", "=", cores] => (rank, name, Some(cores.parse()?)),
        _ => return Err("write rank N=HOST slot=CORES".into()),
    };
    let host = match name.strip_prefix("+n") {
        Some(index) => {
            let host = index.parse().ok().and_then(|index| Some(hosts::merged(known).get::<usize>(index)?.0));
            host.ok_or_else(|| format!("the job has no host {name}"))?.clone()
        }
        None => hosts::parse(name)?,
    };
    Ok((rank.parse().map_err(|_| format!("\"{rank}\" is not a rank"))?, Entry { host, cores }))
}

/// In the order of the ranks. `+n0` is the first of the `known` hosts.
pub fn parse(text: &str, known: &[Host]) -> Result<Vec<Entry>, String> {
    let mut entries = BTreeMap::new();
    text_file::parse_lines(text, |line| {
        let (rank, entry) = parse_line(line, known)?;
        entries.insert(rank, entry).map_or(Ok(()), |_| Err(format!("rank {rank} has a line already")))
    })?;
    match (0..entries.len().max(1) as u32).find(|rank| !entries.contains_key(rank)) {
        Some(rank) => Err(format!("rank {rank} has no line")),
        None => Ok(entries.into_values().collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_people_type_them() {
        let text = "# ours\n\nRank 1 = +n1\tslot = 1: 0 - 1, 2 # wide\n  rank 0=c";
        let entries = parse(text, &hosts::parse_list("a,a,b").unwrap()).unwrap();
        let read: Vec<_> = entries.iter().map(|entry| (&*entry.host.name, entry.cores.clone())).collect();
        assert_eq!(read, [("c", None), ("b", "1:0,1,2".parse().ok())]);
    }

    #[test]
    fn an_ambiguous_line_is_refused_by_its_number() {
        for line in [
            "rank 0=b",
            "rank 1=a b",
            "rank x=a",
            "rank 1=+n0",
            "rank 1=a slot=",
            "rank 1=a slot=0 1",
            "rank 1=a slot=1:2:3",
            "a",
        ] {
            assert!(parse(&format!("rank 0=a\n{line}"), &[]).err().unwrap().starts_with("line 2: "), "{line}");
        }
        assert_eq!(parse("rank 1=a", &[]).err().unwrap(), "rank 0 has no line");
    }
}
