//! Keeps TCP to some network interfaces, by telling UCX its devices. RDMA devices all stay in use.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interfaces {
    /// Names and subnets, separated by commas.
    pub list: String,
    pub are_avoided: bool,
}

fn is_in_subnet(address: IpAddr, subnet: &str) -> Option<bool> {
    let ((base, bits), IpAddr::V4(address)) = (subnet.split_once('/')?, address) else { return None };
    let difference = base.parse::<Ipv4Addr>().ok()?.to_bits() ^ address.to_bits();
    Some(difference.leading_zeros() >= bits.parse().ok()?)
}

fn names_in(folder: &str) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string())
}

impl Interfaces {
    fn chosen(&self, all: &[(String, IpAddr)]) -> BTreeSet<String> {
        let is_listed = |(name, address): &&(String, IpAddr)| {
            self.list.split(',').any(|entry| entry.trim() == name || is_in_subnet(*address, entry.trim()) == Some(true))
        };
        let listed: BTreeSet<&String> = all.iter().filter(is_listed).map(|(name, _)| name).collect();
        let reachable = all.iter().filter(|(_, address)| address.is_ipv4()).map(|(name, _)| name);
        reachable.filter(|name| listed.contains(name) != self.are_avoided).cloned().collect()
    }

    /// For UCX_NET_DEVICES on this host.
    pub fn devices(&self) -> String {
        let all = if_addrs::get_if_addrs().into_iter().flatten().filter(|own| own.is_oper_up() || own.is_loopback());
        let mut devices = Vec::from_iter(self.chosen(&Vec::from_iter(all.map(|own| (own.name.clone(), own.ip())))));
        for adapter in names_in("/sys/class/infiniband") {
            let ports = names_in(&format!("/sys/class/infiniband/{adapter}/ports"));
            devices.extend(ports.map(|port| format!("{adapter}:{port}")));
        }
        // An empty list would mean all. A job on one host needs none, and for the others UCX names what it lacks.
        if devices.is_empty() { "no-interface-is-left".into() } else { devices.join(",") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_subnets_choose_or_avoid() {
        let all = [("lo", "127.0.0.1"), ("eth0", "10.1.2.3"), ("eth0", "fe80::1"), ("ib0", "10.2.0.9")];
        let all = all.map(|(name, address)| (name.into(), address.parse().unwrap()));
        let chosen =
            |list: &str, are_avoided| Vec::from_iter(Interfaces { list: list.into(), are_avoided }.chosen(&all));
        assert_eq!([chosen("ib0,absent", false), chosen("lo, 10.1.0.0/16", true)], [["ib0"]; 2]);
        assert_eq!(chosen("10.0.0.0/8", false), ["eth0", "ib0"]);
    }
}
