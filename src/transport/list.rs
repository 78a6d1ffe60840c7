//! Every transport between nodes, and which of them a job uses.

use super::interface::Transport;
use super::{ofi, ucx};
use crate::error::Result;
use crate::platform::adapters;
use crate::{config, error};

struct Listing {
    /// In `TERCET_NETWORK`.
    word: &'static str,
    name: &'static str,
    packages: &'static str,
    /// The kernel's drivers of the adapters that only this one uses well.
    drivers: &'static [&'static str],
    /// Whether all its releases outlive any death of a peer over TCP. UCX before 1.14 aborts if that was connecting.
    survives_peers: bool,
    /// Says what it found.
    probe: fn() -> Result<String>,
    /// Takes the process's rank.
    start: fn(u32) -> Result<Box<dyn Transport>>,
}

static TRANSPORTS: [Listing; 2] = [
    Listing {
        word: "ucx",
        name: "UCX",
        packages: "Debian: libucx0, conda-forge: ucx",
        drivers: &[],
        survives_peers: false,
        probe: ucx::probe,
        start: ucx::start,
    },
    Listing {
        word: "ofi",
        name: "libfabric",
        packages: "Debian: libfabric1, conda-forge: libfabric",
        drivers: &["cxi_core", "cxi_ss1", "efa", "hfi1"],
        survives_peers: true,
        probe: ofi::probe,
        start: ofi::start,
    },
];

/// The best first. Only the hardware and the job decide, since loading a library costs time and memory for good.
fn candidates(setting: &str, drivers: &[String], is_fault_tolerant: bool) -> Vec<&'static Listing> {
    let mut listings: Vec<_> = TRANSPORTS.iter().filter(|listing| ["auto", listing.word].contains(&setting)).collect();
    listings.sort_by_key(|listing| match drivers {
        [] => is_fault_tolerant && !listing.survives_peers,
        _ => !drivers.iter().any(|driver| listing.drivers.contains(&&**driver)),
    });
    listings
}

pub(super) fn start(rank: u32, is_fault_tolerant: bool) -> Result<Box<dyn Transport>> {
    let mut lacks = Vec::new();
    for listing in candidates(config::NETWORK.choice(), &adapters::drivers(), is_fault_tolerant) {
        match (listing.start)(rank) {
            Ok(transport) => return Ok(transport),
            Err(error) => lacks.push(format!("{} ({}), but {}", listing.name, listing.packages, error.message())),
        }
    }
    Err(error!(Other, "a job on several nodes needs, on every node, {}", lacks.join("; or ")))
}

/// A line for each, for `tercet info`.
pub fn describe_networks() -> Vec<String> {
    let found = TRANSPORTS.each_ref().map(|listing| (listing, (listing.probe)()));
    let is_found = |word| found.iter().any(|(listing, found)| listing.word == word && found.is_ok());
    let chosen =
        candidates(config::NETWORK.choice(), &adapters::drivers(), false).into_iter().find(|it| is_found(it.word));
    let line = |(listing, found): &(&Listing, Result<String>)| {
        let role = if chosen.is_some_and(|chosen| chosen.word == listing.word) { "; chosen" } else { "" };
        match found {
            Ok(what) => format!("{}, between nodes: found, {what}{role}", listing.name),
            Err(error) => format!("{}, between nodes: not found ({})", listing.name, error.message()),
        }
    };
    found.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_adapters_decide_unless_the_user_does() {
        let order = |setting, driver: &str| {
            Vec::from_iter(candidates(setting, &[driver.into()], true).iter().map(|it| it.word))
        };
        assert_eq!(order("auto", "mlx5_core"), ["ucx", "ofi"]);
        assert_eq!(order("auto", "efa"), ["ofi", "ucx"]);
        assert_eq!(order("ucx", "efa"), ["ucx"]);
        assert_eq!(order("ofi", "mlx5_core"), ["ofi"]);
        assert_eq!([false, true].map(|survives| candidates("auto", &[], survives)[0].word), ["ucx", "ofi"]);
    }
}
