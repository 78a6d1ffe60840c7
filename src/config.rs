//! The one table of `TERCET_*` settings.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `on` or `off`, read as 1 or 0.
    Switch,
    /// A whole number.
    Count,
    /// A whole number that may end in `K`, `M` or `G`.
    Bytes,
    /// One of these words, read with [`Setting::choice`].
    Choice(&'static [&'static str]),
    /// Free text, read with [`Setting::text`].
    Text,
}

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub help: &'static str,
    value: AtomicU64,
    is_given: AtomicBool,
}

const UNREAD: u64 = u64::MAX;

macro_rules! settings {
    ($($name:ident: $kind:ident $(($($word:literal),*))? = $default:literal, $help:literal;)*) => {
        $(#[doc = $help]
        pub static $name: Setting = Setting {
            name: concat!("TERCET_", stringify!($name)),
            kind: Kind::$kind $((&[$($word),*]))?,
            default: $default,
            help: $help,
            value: AtomicU64::new(UNREAD),
            is_given: AtomicBool::new(false),
        };)*
        pub static ALL: &[&Setting] = &[$(&$name),*];
    };
}

settings! {
    EAGER_LIMIT: Bytes = "64K", "The largest message that is sent without waiting for its receive. Unless it is set, up to 256K are where that is quicker.";
    UNEXPECTED_BUDGET: Bytes = "8M", "Memory for messages that came before their receives. Past it, senders wait.";
    SINGLE_COPY: Switch = "on", "Read and write other ranks' memory directly, where the kernel allows it.";
    PROTOCOL: Choice("auto", "eager", "pipeline", "single-copy") = "auto",
        "How messages travel: eager, or after their receive by pipeline or single-copy. See `tercet info`.";
    DEVICE_IPC_CACHE: Bytes = "4G", "How much of other ranks' GPU memory stays mapped for further messages.";
    CPU_PROFILE: Choice("auto", "amd", "xeon", "generic", "zen5", "amd-far") = "auto",
        "Which processors the copies through shared memory are tuned for: amd, amd-far, zen5, xeon or generic.";
    SPIN_MICROSECONDS: Count = "2000", "How long a wait polls before it sleeps.";
    PROGRESS_THREAD: Switch = "on", "Let a thread finish nonblocking operations while the program computes.";
    CROWDING: Switch = "on", "Where ranks outnumber cores, never spin, and take few steps.";
    ALONE: Switch = "off", "Run as a job of one rank, whatever launcher started the process.";
    KILL_SECONDS: Count = "2", "How long mpiexec lets ranks handle a signal that ends the job, before it kills them.";
    HOSTFILE: Text = "", "The host file that mpiexec uses when it is given no hosts.";
    REMOTE_SHELL: Text = "", "The command by which mpiexec reaches other hosts, instead of ssh or srun.";
    NODE_TIMEOUT: Count = "30", "Seconds of silence after which mpiexec and a host give each other up; 0 is never.";
    LAUNCH_FANOUT: Count = "32", "How many hosts mpiexec, and then each of those, logs in to by ssh; with 0, mpiexec does all.";
    PMIX_LIBRARY: Text = "", "The libpmix to load under a PMIx launcher, instead of the launcher's own or the system's.";
    CONNECT_TIMEOUT: Count = "120", "Seconds that a connect or a spawn waits for the other side; 0 is for ever.";
    NETWORK: Choice("auto", "ucx", "ofi") = "auto", "What carries messages between nodes: ucx, or ofi for libfabric.";
    OFI_LIBRARY: Text = "", "The libfabric to load for a job on several nodes, instead of the system's.";
    UCX_LIBRARY: Text = "", "The libucp to load for a job on several nodes, instead of the system's.";
    RDMA: Choice("auto", "on", "off") = "auto",
        "Whether windows use the network's own put, get and atomics: auto where its hardware has them, on or off.";
    LINK_TIMEOUT: Count = "60", "Seconds of silence from a rank on another node that end the job; 0 is for ever.";
    BATCHING: Switch = "on", "Let a burst of small messages over TCP travel together; its last may wait 1 ms.";
    CHECK: Switch = "off", "Look for mistakes that MPI need not notice, and report them at the end (mpiexec --check).";
    PROFILE: Switch = "off", "Measure every call, and report at the end (mpiexec --profile).";
    PROFILE_PATH: Text = "tercet-profile", "Where the profile's page and trace go, without .html and .json.";
    END_DEADLOCKS: Switch = "on", "End a job that mpiexec finds deadlocked; off leaves it waiting for a debugger.";
    COLLECTIVE_ALGORITHMS: Text = "", "Algorithms to force, as in allreduce=tree,bcast=pipeline, if all ranks do.";
    UCC: Switch = "off", "Hand long blocking collectives to UCC, where it can do them and all ranks ask for it.";
    UCC_LIBRARY: Text = "libucc.so.1", "The libucc to load when TERCET_UCC is on.";
    LOG: Text = "", "What to log on standard error: error, warn, info, debug or trace, also per module.";
    CC: Text = "", "The compiler that mpicc runs.";
    CXX: Text = "", "The compiler that mpicxx runs.";
    FC: Text = "", "The compiler that mpifort runs.";
}

impl Kind {
    /// The number that `text` stands for, if it is well formed.
    pub fn parse(self, text: &str) -> Option<u64> {
        let text = text.trim().to_ascii_lowercase();
        match self {
            Kind::Text => Some(0),
            Kind::Switch => match text.as_str() {
                "1" | "on" | "yes" | "true" => Some(1),
                "0" | "off" | "no" | "false" => Some(0),
                _ => None,
            },
            Kind::Choice(words) => (0..).zip(words).find(|(_, word)| **word == text).map(|(number, _)| number),
            Kind::Count => text.parse().ok(),
            Kind::Bytes => {
                let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
                let shift = match unit.trim_start() {
                    "" | "b" => 0,
                    "k" | "kb" | "kib" => 10,
                    "m" | "mb" | "mib" => 20,
                    "g" | "gb" | "gib" => 30,
                    _ => return None,
                };
                digits.parse::<u64>().ok()?.checked_mul(1 << shift)
            }
        }
    }

    fn expectation(self) -> String {
        match self {
            Kind::Switch => "on or off".into(),
            Kind::Count => "a whole number".into(),
            Kind::Bytes => "a size such as 4096, 64K or 8M".into(),
            Kind::Choice(words) => format!("one of {}", words.join(", ")),
            Kind::Text => "text".into(),
        }
    }
}

impl Setting {
    #[inline]
    pub fn get(&self) -> u64 {
        match self.value.load(Relaxed) {
            UNREAD => self.read(),
            value => value,
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }

    pub fn choice(&self) -> &'static str {
        if let Kind::Choice(words) = self.kind { words[self.get() as usize] } else { self.default }
    }

    /// Whether the user has chosen it, once it has been read.
    #[inline]
    pub fn is_given(&self) -> bool {
        self.is_given.load(Relaxed)
    }

    /// Overrides the environment.
    pub fn set(&self, value: u64) {
        self.is_given.store(true, Relaxed);
        self.value.store(value.min(UNREAD - 1), Relaxed);
    }

    /// The variable as the user typed it, or else the default.
    pub fn text(&self) -> String {
        std::env::var(self.name).unwrap_or_else(|_| self.default.into())
    }

    #[cold]
    fn read(&self) -> u64 {
        match std::env::var(self.name).ok().and_then(|text| self.kind.parse(&text)) {
            Some(value) => self.set(value),
            None => self.value.store(self.kind.parse(self.default).unwrap_or_default(), Relaxed),
        }
        self.value.load(Relaxed)
    }
}

/// What is wrong with a variable that looks like a setting. `TERCET_JOB_*` ones are mpiexec's word to its ranks.
pub fn complaint(name: &str, value: &str) -> Option<String> {
    if !name.starts_with("TERCET_") || name.starts_with("TERCET_JOB_") {
        return None;
    }
    let nearest = ALL.iter().min_by_key(|setting| strsim::levenshtein(setting.name, name))?;
    if nearest.name != name {
        return Some(format!("{name} is not a setting; did you mean {}?", nearest.name));
    }
    let (expected, default) = (nearest.kind.expectation(), nearest.default);
    nearest.kind.parse(value).is_none().then(|| format!("{name} is \"{value}\", not {expected}; using {default}"))
}

/// The complaints about this process's environment.
pub fn complaints() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, value)| complaint(name.to_str()?, &value.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_well_formed() {
        assert!(ALL.iter().all(|setting| complaint(setting.name, setting.default).is_none()));
    }

    #[test]
    fn sizes_take_units() {
        assert_eq!(
            ["12", "64K", " 8 MiB", "-1", "3x", "99999999999999G"].map(|text| Kind::Bytes.parse(text)),
            [Some(12), Some(65536), Some(8 << 20), None, None, None]
        );
    }

    #[test]
    fn a_misspelt_name_gets_the_nearest() {
        assert!(complaint("TERCET_SINGLECOPY", "0").unwrap().contains("did you mean TERCET_SINGLE_COPY"));
        assert!(complaint("TERCET_SINGLE_COPY", "maybe").unwrap().contains("not on or off"));
    }
}
