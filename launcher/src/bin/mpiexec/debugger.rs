//! Debuggers: the MPIR process acquisition interface, by which parallel ones find the ranks, and gdb for one rank.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::process::Command;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst};

use tercet::platform::process;

use crate::process_table::ProcessTable;

const SPAWNED: c_int = 1;

/// `MPIR_PROCDESC`.
#[repr(C)]
struct Descriptor {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: c_int,
}

// The build script exports these.
#[unsafe(export_name = "MPIR_proctable")]
static TABLE: AtomicPtr<Descriptor> = AtomicPtr::new(std::ptr::null_mut());
#[unsafe(export_name = "MPIR_proctable_size")]
static TABLE_SIZE: AtomicI32 = AtomicI32::new(0);
#[unsafe(export_name = "MPIR_debug_state")]
static STATE: AtomicI32 = AtomicI32::new(0);
/// Set by the debugger.
#[unsafe(export_name = "MPIR_being_debugged")]
static BEING_DEBUGGED: AtomicI32 = AtomicI32::new(0);
/// These two only have to exist: mpiexec is no rank, and ranks go on without the debugger's attaching to them.
#[unsafe(export_name = "MPIR_i_am_starter")]
static IS_STARTER: AtomicI32 = AtomicI32::new(0);
#[unsafe(export_name = "MPIR_partial_attach_ok")]
static ATTACHES_PARTLY: AtomicI32 = AtomicI32::new(0);

#[unsafe(export_name = "MPIR_Breakpoint")]
#[inline(never)]
extern "C" fn breakpoint() {
    std::hint::black_box([&STATE, &IS_STARTER, &ATTACHES_PARTLY]);
}

pub fn is_attached() -> bool {
    BEING_DEBUGGED.load(SeqCst) != 0
}

/// Knows the ranks of the job on the command line.
#[derive(Default)]
pub struct Mpir {
    /// Each rank's process id and executable.
    processes: BTreeMap<usize, (u32, String)>,
    names: BTreeMap<String, CString>,
    table: Vec<Descriptor>,
}

impl Mpir {
    /// Whether a debugger has yet to see the ranks.
    pub fn holds_ranks(&self) -> bool {
        is_attached() && self.table.is_empty()
    }

    /// With the last rank, fills in the table, and stops for a debugger if there is one.
    pub fn joined(&mut self, ranks: &ProcessTable, proc: usize, pid: u32, executable: String) {
        if !ranks.worlds[0].contains(&proc) || !self.table.is_empty() {
            return;
        }
        self.processes.insert(proc, (pid, executable));
        if self.processes.len() < ranks.worlds[0].len() {
            return;
        }
        let here = process::host_name();
        let mut keep = |name: &str| {
            self.names.entry(name.into()).or_insert_with(|| CString::new(name).unwrap_or_default()).as_ptr()
        };
        for (proc, (pid, executable)) in std::mem::take(&mut self.processes) {
            let host = ranks.procs[proc].host.map_or(&here, |_| &ranks.procs[proc].host_name);
            self.table.push(Descriptor {
                host_name: keep(host),
                executable_name: keep(&executable),
                pid: pid as c_int,
            });
        }
        TABLE.store(self.table.as_mut_ptr(), SeqCst);
        TABLE_SIZE.store(self.table.len() as c_int, SeqCst);
        STATE.store(SPAWNED, SeqCst);
        breakpoint();
    }
}

/// The same command under gdb. Its environment must have been cleared.
pub fn under_gdb(command: &Command) -> Command {
    let mut gdb = Command::new("gdb");
    gdb.args(["-quiet", "-return-child-result"]).env_clear();
    for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        if name == "LD_PRELOAD" {
            // Not for gdb itself, nor for its shell.
            gdb.arg("-ex").arg(format!("set exec-wrapper env 'LD_PRELOAD={}'", value.display()));
        } else {
            gdb.env(name, value);
        }
    }
    gdb.arg("--args").arg(command.get_program()).args(command.get_args());
    command.get_current_dir().map(|directory| gdb.current_dir(directory));
    gdb
}
