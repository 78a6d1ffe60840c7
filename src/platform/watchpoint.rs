//! The processor's debug registers, which tell what instructions of this thread have touched a byte.
//!
//! The kernel records them, so the program gets no signal. A thread has four, and a sandbox may allow none.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

/// Each takes microseconds, so the kernel stops watching after so many. Their records fit one page.
const MOST_HITS: i32 = 32;

/// The mapping of its records keeps the event alive.
pub struct Watchpoint(MmapRaw);

impl Watchpoint {
    pub fn new(address: usize, only_stores: bool) -> Option<Self> {
        // Only there is a hit known to be reported after its instruction.
        cfg!(target_arch = "x86_64").then_some(())?;
        let mut wanted = perf::perf_event_attr {
            type_: perf::PERF_TYPE_BREAKPOINT,
            size: size_of::<perf::perf_event_attr>() as u32,
            sample_type: perf::PERF_SAMPLE_IP.into(),
            bp_type: if only_stores { perf::HW_BREAKPOINT_W } else { perf::HW_BREAKPOINT_RW },
            ..Default::default()
        };
        wanted.__bindgen_anon_1.sample_period = 1;
        wanted.__bindgen_anon_3.bp_addr = address as u64;
        wanted.__bindgen_anon_4.bp_len = 1;
        wanted.set_disabled(1);
        wanted.set_exclude_kernel(1);
        wanted.set_exclude_hv(1);
        // SAFETY: the attributes are whole, and a descriptor that the call gives is new.
        let event = unsafe {
            let event = perf_event_open(&mut wanted, 0, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
            (event >= 0).then(|| OwnedFd::from_raw_fd(event))?
        };
        let records = MmapOptions::new().len(2 * rustix::param::page_size()).map_raw(&event).ok()?;
        // SAFETY: the request takes only a number.
        (unsafe { ioctls::REFRESH(event.as_raw_fd(), MOST_HITS) } == 0).then_some(Self(records))
    }

    /// An address within each instruction that has touched the byte.
    pub fn hits(&self) -> Vec<usize> {
        let page = rustix::param::page_size();
        // SAFETY: the first page says how much of the second the kernel has filled, which it does not write again.
        let mut words = unsafe {
            let filled = (&raw const (*self.0.as_ptr().cast::<perf::perf_event_mmap_page>()).data_head).read_volatile();
            std::slice::from_raw_parts(self.0.as_ptr().add(page).cast::<usize>(), page.min(filled as usize) / 8)
        };
        let mut hits = Vec::new();
        // A record's first word has its type in the low half, and its length in the top quarter.
        while let [header, next_instruction, ..] = *words {
            hits.extend((header as u32 == perf::PERF_RECORD_SAMPLE).then(|| next_instruction - 1));
            words = words.get(((header >> 48) / 8).max(1)..).unwrap_or_default();
        }
        hits
    }
}
