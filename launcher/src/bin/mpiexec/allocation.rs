//! The hosts of a job that names none: a default host file, or what a batch system has granted.

use std::path::Path;

use tercet::boot::control::SOCKET_VARIABLE;
use tercet::config;

use crate::hosts::{self, Host};
use crate::text_file;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Slurm's `2(x3),1`.
fn slurm_counts(text: &str) -> Option<Vec<u32>> {
    let runs = text.split(',').map(|run| {
        let (count, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        Some(std::iter::repeat_n(count.parse::<u32>().ok()?, times.parse::<u16>().ok()?.into()))
    });
    Some(runs.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn slurm(node_list: &str) -> Result<Vec<Host>, String> {
    if variable("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks != "1") {
        return Ok(vec![Host::this()]);
    }
    let listed = std::process::Command::new("scontrol").args(["show", "hostnames", node_list]).output();
    let listed = listed.map_err(|cause| format!("cannot run scontrol to list the allocation's nodes: {cause}"))?;
    let mut hosts = hosts::parse_lines(&String::from_utf8_lossy(&listed.stdout))?;
    let counts = variable("SLURM_TASKS_PER_NODE").and_then(|text| slurm_counts(&text));
    hosts.iter_mut().zip(counts.unwrap_or_default()).for_each(|(host, count)| host.slots = Some(count.max(1)));
    Ok(hosts)
}

/// LSF's `a 2 b 4`.
fn lsf(pairs: &str) -> Result<Vec<Host>, String> {
    pairs.split_whitespace().collect::<Vec<_>>().chunks(2).map(|pair| hosts::parse(&pair.join(" "))).collect()
}

/// Grid Engine's lines go on with a queue and a binding.
fn grid_engine(path: &str) -> Result<Vec<Host>, String> {
    let host = |line: &str| hosts::parse(&line.split_whitespace().take(2).collect::<Vec<_>>().join(" "));
    text_file::parse_lines(&text_file::read(Path::new(path))?, host)
}

fn file(path: &str) -> Result<Vec<Host>, String> {
    hosts::read_file(Path::new(path))
}

/// A job that is started by another job's rank stays where that is.
pub fn from_environment() -> Result<Option<Vec<Host>>, String> {
    let sources: [(_, fn(&str) -> _); _] = [
        (config::HOSTFILE.name, file),
        ("HYDRA_HOST_FILE", file),
        ("I_MPI_HYDRA_HOST_FILE", file),
        ("PBS_NODEFILE", file),
        ("LSB_DJOB_HOSTFILE", file),
        ("LSB_MCPU_HOSTS", lsf),
        ("PE_HOSTFILE", grid_engine),
        ("SLURM_JOB_NODELIST", slurm),
    ];
    let mut sources = sources.into_iter().filter(|_| variable(SOCKET_VARIABLE).is_none());
    let found = sources.find_map(|(name, read)| Some(read(&variable(name)?).map_err(|why| format!("{name}: {why}"))));
    found.transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_come_in_each_systems_form() {
        assert_eq!(slurm_counts("2(x3),1"), Some(vec![2, 2, 2, 1]));
        assert_eq!(lsf(" a 2 b 4 "), hosts::parse_list("a:2,b:4"));
    }
}
