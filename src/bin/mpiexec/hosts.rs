//! Host lists and host files of both families.

use std::net::IpAddr;
use std::path::Path;

use tercet::os::{network, process};

use crate::text_file;

#[derive(Debug, PartialEq)]
pub struct Host {
    name: String,
    slots: Option<u32>,
}

/// Hydra's `name:2:binding=..` or Open MPI's `name slots=2 max_slots=4`.
fn parse(entry: &str) -> Result<Host, String> {
    let tight = |text: &str, mark| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let entry = tight(&tight(entry, "="), ":");
    let (first, rest) = entry.split_once(char::is_whitespace).unwrap_or((&entry, ""));
    let first = first.split_once('@').map_or(first, |(_user, host)| host);
    let (name, attached) = match first.strip_prefix('[').and_then(|first| first.split_once(']')) {
        Some(bracketed) => bracketed,
        None if first.parse::<IpAddr>().is_ok() => (first, ""),
        None => first.split_once(':').unwrap_or((first, "")),
    };
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:".contains(letter)) {
        return Err(format!("\"{name}\" is not a host name; write one HOST, HOST:N or HOST slots=N"));
    }
    let (mut slots, mut most) = (None, None);
    // Hydra's binding=user:0,1 has colons of its own.
    let attached = attached.split("binding=").next().unwrap_or_default();
    for field in attached.split(':').chain(rest.split_whitespace()).filter(|field| !field.is_empty()) {
        let (key, value) = field.split_once('=').unwrap_or(("slots", field));
        let count = match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => &mut slots,
            "max_slots" | "slots_max" => &mut most,
            "binding" | "ifhn" | "user" | "username" | "port" => continue,
            _ => return Err(format!("\"{key}\" is unknown; write HOST:N or HOST slots=N")),
        };
        let number = value.parse::<u32>().ok().filter(|&number| number > 0);
        let number = number.ok_or_else(|| format!("\"{field}\" is not a slot count; write HOST:N or HOST slots=N"))?;
        if let Some(earlier) = count.replace(number).filter(|&earlier| earlier != number) {
            return Err(format!("{name} has both {earlier} and {number} slots; give one count"));
        }
    }
    Ok(Host { name: name.into(), slots: slots.or(most) })
}

fn some(hosts: Vec<Host>) -> Result<Vec<Host>, String> {
    if hosts.is_empty() { Err("no host is named".into()) } else { Ok(hosts) }
}

pub fn parse_list(list: &str) -> Result<Vec<Host>, String> {
    some(list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(parse).collect::<Result<_, _>>()?)
}

fn parse_lines(text: &str) -> Result<Vec<Host>, String> {
    let entries = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
    let hosts = entries.filter(|(entry, _)| !entry.is_empty());
    some(
        hosts
            .map(|(entry, line)| parse(entry).map_err(|why| format!("line {line}: {why}")))
            .collect::<Result<_, _>>()?,
    )
}

pub fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    parse_lines(&text_file::read(path)?).map_err(|why| format!("{}: {why}", path.display()))
}

fn names_this_host(name: &str, own: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || network::own_addresses().contains(&address);
    }
    let (name, own) = (name.trim_end_matches('.').to_ascii_lowercase(), own.to_ascii_lowercase());
    let is_short_for = |short: &str, long: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'));
    ["localhost", "localhost.localdomain", "ip6-localhost", &own].contains(&name.as_str())
        || is_short_for(&name, &own)
        || is_short_for(&own, &name)
}

/// The slots of all entries, which must name this host. An entry without a count has one.
pub fn local_slots(hosts: &[Host]) -> Result<u32, String> {
    let own = process::host_name();
    match hosts.iter().find(|host| !names_this_host(&host.name, &own)) {
        Some(other) => Err(format!("{} is not this host ({own}), and Tercet runs jobs on one node only", other.name)),
        None => Ok(hosts.iter().map(|host| host.slots.unwrap_or(1)).fold(0, u32::saturating_add)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_families_lines_give_their_slots() {
        for line in [
            "a:2",
            " a : 2 # two",
            "a\tslots = 2\tmax-slots=4",
            "me@a Slots=2",
            "a 2",
            "a:2:binding=user:0,1",
            "a:2 ifhn=b",
            "a max_slots=2",
        ] {
            assert_eq!(parse_lines(line).unwrap(), [Host { name: "a".into(), slots: Some(2) }], "{line}");
        }
        assert_eq!(local_slots(&parse_lines("localhost\n\n::1\n[::1]:3\n127.0.0.1:2\nLocalHost").unwrap()), Ok(8));
    }

    #[test]
    fn an_ambiguous_line_is_refused_by_its_number() {
        for line in ["a:2 slots=3", "a b", "a,b", "a slots=two", "a slot=2", "a:0", ":2"] {
            assert!(parse_lines(&format!("# hosts\n{line}")).unwrap_err().starts_with("line 2: "), "{line}");
        }
    }

    #[test]
    fn short_and_full_names_match() {
        assert!(names_this_host("N1", "n1.site") && names_this_host("n1.site.", "n1"));
        assert!(!names_this_host("n10", "n1") && !names_this_host("n1.there", "n1.site"));
    }
}
