//! Host lists and host files of both families.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;
use std::sync::LazyLock;

use tercet::platform::process;

use crate::text_file;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub slots: Option<u32>,
    pub is_here: bool,
    user: Option<String>,
}

impl Host {
    pub fn this() -> Self {
        Self { name: "localhost".into(), slots: None, is_here: true, user: None }
    }

    /// Equal for all names of one host.
    pub fn identity(&self) -> String {
        if self.is_here { String::new() } else { self.name.to_ascii_lowercase() }
    }

    /// As ssh wants it.
    pub fn login(&self) -> String {
        self.user.as_ref().map_or_else(|| self.name.clone(), |user| format!("{user}@{}", self.name))
    }
}

/// A name goes on ssh's command line, where it must not pass for a flag.
fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:".contains(letter))
}

/// Hydra's `name:2:binding=..` or Open MPI's `name slots=2 max_slots=4`.
pub fn parse(entry: &str) -> Result<Host, String> {
    let tight = |text: &str, mark| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let entry = tight(&tight(entry, "="), ":");
    let (first, rest) = entry.split_once(char::is_whitespace).unwrap_or((&entry, ""));
    let (mut user, first) = first.split_once('@').map_or((None, first), |(user, host)| (Some(user), host));
    let (name, attached) = match first.strip_prefix('[').and_then(|first| first.split_once(']')) {
        Some(bracketed) => bracketed,
        None if first.parse::<IpAddr>().is_ok() => (first, ""),
        None => first.split_once(':').unwrap_or((first, "")),
    };
    if !is_name(name) {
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
            "user" | "username" if is_name(value) => {
                user = Some(value);
                continue;
            }
            "binding" | "ifhn" => continue,
            _ => return Err(format!("\"{key}\" is unknown; write HOST:N or HOST slots=N")),
        };
        let number = value.parse::<u32>().ok().filter(|&number| number > 0);
        let number = number.ok_or_else(|| format!("\"{field}\" is not a slot count; write HOST:N or HOST slots=N"))?;
        if let Some(earlier) = count.replace(number).filter(|&earlier| earlier != number) {
            return Err(format!("{name} has both {earlier} and {number} slots; give one count"));
        }
    }
    if let Some(user) = user.filter(|user| !is_name(user)) {
        return Err(format!("\"{user}\" is not a user name"));
    }
    let is_here = names_this_host(name, &process::host_name()) || OWN_NAMES.contains(&name.to_ascii_lowercase());
    Ok(Host { name: name.into(), slots: slots.or(most), is_here, user: user.map(String::from) })
}

pub const NONE_NAMED: &str = "no host is named";

fn some(hosts: Vec<Host>) -> Result<Vec<Host>, String> {
    if hosts.is_empty() { Err(NONE_NAMED.into()) } else { Ok(hosts) }
}

pub fn parse_list(list: &str) -> Result<Vec<Host>, String> {
    some(list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(parse).collect::<Result<_, _>>()?)
}

pub fn parse_lines(text: &str) -> Result<Vec<Host>, String> {
    some(text_file::parse_lines(text, parse)?)
}

/// Each host once, with all its slots.
pub fn merged(hosts: &[Host]) -> Vec<(&Host, u32)> {
    let (mut merged, mut places) = (Vec::new(), HashMap::new());
    for host in hosts {
        let place = *places.entry(host.identity()).or_insert_with(|| {
            merged.push((host, 0u32));
            merged.len() - 1
        });
        merged[place].1 = merged[place].1.saturating_add(host.slots.unwrap_or(1));
    }
    merged
}

/// Open MPI gives a slot for each core to a host that its file names once and with no count.
pub fn fill_cores(hosts: &mut [Host], cores: impl FnOnce() -> Result<u32, String>) -> Result<(), String> {
    let slots: HashMap<_, _> = merged(hosts).into_iter().map(|(host, slots)| (host.identity(), slots)).collect();
    let bare: Vec<_> = hosts.iter_mut().filter(|host| host.slots.is_none() && slots[&host.identity()] == 1).collect();
    let cores = (!bare.is_empty()).then(cores).transpose()?;
    bare.into_iter().for_each(|host| host.slots = cores);
    Ok(())
}

/// The `chosen` hosts, which take from the file what slots and login they do not have themselves.
pub fn pick(chosen: &[Host], file: &[Host]) -> Result<Vec<Host>, String> {
    let file: HashMap<_, _> = merged(file).into_iter().map(|entry| (entry.0.identity(), entry)).collect();
    let pick = |host: &Host| {
        let (listed, slots) = file.get(&host.identity()).ok_or(format!("{} is not in the host file", host.name))?;
        Ok(Host { slots: host.slots.or(Some(*slots)), user: host.user.clone().or(listed.user.clone()), ..host.clone() })
    };
    chosen.iter().map(pick).collect()
}

pub fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    parse_lines(&text_file::read(path)?).map_err(|why| format!("{}: {why}", path.display()))
}

/// This host's addresses, and their aliases in /etc/hosts. A name server would be asked for every host of the job.
static OWN_NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let mut names: HashSet<_> = if_addrs::get_if_addrs().iter().flatten().map(|own| own.ip().to_string()).collect();
    let table = std::fs::read_to_string("/etc/hosts").unwrap_or_default().to_ascii_lowercase();
    for mut words in table.lines().map(|line| line.split('#').next().unwrap_or_default().split_whitespace()) {
        if words.next().is_some_and(|address| address.starts_with("127.") || names.contains(address)) {
            names.extend(words.map(String::from));
        }
    }
    names
});

fn names_this_host(name: &str, own: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || OWN_NAMES.contains(&address.to_string());
    }
    let (name, own) = (name.trim_end_matches('.').to_ascii_lowercase(), own.to_ascii_lowercase());
    let is_short_for = |short: &str, long: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'));
    ["localhost", "localhost.localdomain", "ip6-localhost", &own].contains(&name.as_str())
        || is_short_for(&name, &own)
        || is_short_for(&own, &name)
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
            let hosts = parse_lines(line).unwrap();
            assert_eq!((hosts.len(), &*hosts[0].name, hosts[0].slots), (1, "a", Some(2)), "{line}");
        }
        let hosts = parse_lines("localhost\n\n::1\n[::1]:3\n127.0.0.1:2\nLocalHost").unwrap();
        assert!(hosts.iter().all(|host| host.is_here) && hosts.iter().filter_map(|host| host.slots).eq([3, 2]));
    }

    #[test]
    fn an_ambiguous_line_is_refused_by_its_number() {
        for line in ["a:2 slots=3", "a b", "a,b", "a slots=two", "a slot=2", "a:0", ":2", "-a", "-o@a"] {
            assert!(parse_lines(&format!("# hosts\n{line}")).unwrap_err().starts_with("line 2: "), "{line}");
        }
    }

    #[test]
    fn short_and_full_names_match() {
        assert!(names_this_host("N1", "n1.site") && names_this_host("n1.site.", "n1"));
        assert!(!names_this_host("n10", "n1") && !names_this_host("n1.there", "n1.site"));
    }
}
