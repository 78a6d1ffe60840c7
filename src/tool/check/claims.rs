//! The memory that operations own until they are complete. Nothing else may write it, or read what they write.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use super::findings::{self, Site};
use super::fit::{self, Misfit};
use super::footprint::Footprint;
use super::regions::has_returned;
use super::watch::Watch;
use crate::datatype::Buffer;
use crate::platform::sanitizer;
use crate::sync::ProcessLock;
use crate::tool::state;

/// Of the claims whose spans meet a new one's, so many are compared with it.
const MOST_COMPARED: usize = 16;

pub const SENT: &str = "the send buffer";
pub const RECEIVED: &str = "the receive buffer";

static CLAIMED: ProcessLock<[Claimed; 3]> = ProcessLock::new([const { Claimed::EMPTY }; 3]);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    Write,
    /// A window's memory, which has only to stay allocated.
    Expose,
}

/// One buffer of a call.
pub struct Use {
    pub name: &'static str,
    pub buffer: Buffer,
    pub purpose: Purpose,
    /// A receive may be given less than it has room for.
    is_upper_bound: bool,
}

impl Use {
    pub fn receiving(buffer: &Buffer) -> Self {
        Self { is_upper_bound: true, ..Purpose::Write.of(RECEIVED, buffer) }
    }
}

impl Purpose {
    pub fn of(self, name: &'static str, buffer: &Buffer) -> Use {
        Use { name, buffer: buffer.clone(), purpose: self, is_upper_bound: false }
    }
}

/// The first address, and a serial number.
type Key = (usize, u64);

/// Where a window's memory was freed, and after how many barriers.
#[derive(Clone)]
pub struct Freed {
    pub finding: String,
    pub barriers: u64,
}

struct Entry {
    footprint: Footprint,
    name: &'static str,
    site: Site,
    /// It has had its finding, and the memory may be gone.
    is_void: bool,
    /// Another operation writes the same buffer, and answers for its changes.
    is_shared: bool,
    freed: Option<Freed>,
}

/// The entries of one purpose.
struct Claimed {
    entries: BTreeMap<Key, Entry>,
    longest: usize,
    serial: u64,
}

impl Claimed {
    const EMPTY: Self = Self { entries: BTreeMap::new(), longest: 0, serial: 0 };

    fn near(&mut self, span: &Range<usize>) -> impl Iterator<Item = &mut Entry> {
        let keys = (span.start.saturating_sub(self.longest), 0)..(span.end.max(span.start), 0);
        self.entries.range_mut(keys).rev().map(|(_, entry)| entry).filter(|entry| !entry.is_void).take(MOST_COMPARED)
    }

    fn insert(&mut self, entry: Entry) -> Key {
        let span = &entry.footprint.span;
        let key = (span.start, self.serial);
        self.longest = span.len().max(if self.entries.is_empty() { 0 } else { self.longest });
        self.serial += 1;
        self.entries.insert(key, entry);
        key
    }
}

struct Part {
    used: Use,
    /// Only sound memory is touched.
    is_sound: bool,
    key: Option<Key>,
    checksum: Option<u64>,
    is_forbidden: bool,
    /// For a write to the very buffer of a pending operation: the finding if the data gets another checksum.
    if_changed: Option<(String, u64)>,
    /// By custom a receive may have a datatype of many blocks that is too long, as long as the message is not.
    if_filled: Option<Misfit>,
    watch: Option<Watch>,
}

/// An operation's hold on its buffers, until it is dropped.
pub struct Claim {
    pub site: Site,
    parts: SmallVec<[Part; 2]>,
}

pub fn checksum(data: &Buffer) -> u64 {
    let (mut hasher, mut piece) = (FxHasher::default(), [0; 4096]);
    for offset in (0..data.bytes()).step_by(piece.len()) {
        let piece = &mut piece[..(data.bytes() - offset).min(4096)];
        data.pack_into(offset, piece);
        sanitizer::mark_initialized(piece.as_ptr().addr(), piece.len());
        hasher.write(piece);
    }
    hasher.finish()
}

/// Tells a sanitizer that the first `bytes` of a buffer have been filled, perhaps by another process.
pub fn mark_filled(buffer: &Buffer, mut bytes: usize) {
    for (start, length) in sanitizer::present().into_iter().flat_map(|_| buffer.runs(0)) {
        sanitizer::mark_initialized(start.addr(), length.min(bytes));
        bytes = bytes.saturating_sub(length);
        if bytes == 0 {
            return;
        }
    }
}

/// The finding for the first claim that forbids this use, and whether this is a write to the very same buffer.
fn collision(used: &Use, footprint: &Footprint, site: &Site) -> Option<(String, bool)> {
    let rivals: &[Purpose] = match used.purpose {
        Purpose::Read => &[Purpose::Write],
        Purpose::Write => &[Purpose::Write, Purpose::Read],
        Purpose::Expose => &[],
    };
    let mut claimed = CLAIMED.lock();
    rivals.iter().find_map(|&rival| {
        let entry =
            claimed[rival as usize].near(&footprint.span).find(|it| it.footprint.shared_with(footprint).is_some())?;
        let is_same = entry.footprint.span == footprint.span && used.purpose == Purpose::Write;
        (entry.is_shared, entry.is_void) = (is_same, !is_same);
        let finding = format!("{} of {site} overlaps {} of {}, which is in use", used.name, entry.name, entry.site);
        Some((finding, is_same))
    })
}

impl Claim {
    /// Checks each buffer against its memory, the pending operations and the buffers before it.
    pub fn new(uses: impl IntoIterator<Item = Use>) -> Self {
        let (site, mut last_regions) = (Site::here(), [None, None, None]);
        let hold = |used: Use| {
            let Use { name, ref buffer, purpose, is_upper_bound } = used;
            let (footprint, writes) = (Footprint::of(buffer), purpose == Purpose::Write);
            let last_region = &mut last_regions[purpose as usize];
            let mut if_filled = state::checks().then(|| fit::check(name, buffer, &site, last_region)).flatten();
            let fits = if_filled.is_none();
            if_filled.take_if(|misfit| !is_upper_bound || misfit.room.is_none()).into_iter().for_each(Misfit::note);
            let is_admitted = sanitizer::present().is_none_or(|tool| {
                buffer.runs(0).all(|(start, bytes)| tool.admits(start.addr(), bytes, writes, state::caller))
            });
            // Valgrind would remember uninitialised bytes in shared memory after another process has overwritten them.
            mark_filled(buffer, if writes { 0 } else { buffer.bytes() });
            let (is_sound, mut key) = (fits && is_admitted, None);
            let mut if_changed = None;
            if let Some((finding, is_same)) =
                (state::checks() && is_sound).then(|| collision(&used, &footprint, &site)).flatten()
            {
                match is_same {
                    true => if_changed = Some((finding, checksum(buffer))),
                    false => findings::note(finding, String::new),
                }
            } else if state::checks() && is_sound {
                if writes && footprint.covers_a_byte_twice() {
                    findings::note(format!("the datatype for {name} of {site} has entries that overlap"), String::new);
                }
                key = Some(CLAIMED.lock()[purpose as usize].insert(Entry {
                    footprint,
                    name,
                    site,
                    is_void: false,
                    is_shared: false,
                    freed: None,
                }));
            }
            Part { used, is_sound, key, checksum: None, is_forbidden: false, if_changed, if_filled, watch: None }
        };
        Self {
            parts: uses
                .into_iter()
                .filter(|used| used.buffer.bytes() > 0 && !used.buffer.is_on_device())
                .map(hold)
                .collect(),
            site,
        }
    }

    /// Whether it has memory, and all of that is there.
    pub fn is_sound(&self) -> bool {
        !self.parts.is_empty() && self.parts.iter().all(|part| part.is_sound)
    }

    fn each(&mut self, purpose: Purpose) -> impl Iterator<Item = &mut Part> {
        self.parts.iter_mut().filter(move |part| part.used.purpose == purpose)
    }

    /// From now on the library leaves the buffers of this purpose as they are, and so must the program.
    pub fn seal(&mut self, purpose: Purpose) {
        for part in self.each(purpose) {
            part.checksum = part.is_held().then(|| checksum(&part.used.buffer));
            part.forbid(part.is_sound && purpose == Purpose::Write);
        }
        if purpose == Purpose::Write {
            self.watch();
        }
    }

    /// From now on the program must not touch the buffers that are written.
    pub fn watch(&mut self) {
        let site = self.site;
        if let Some(part) = self.each(Purpose::Write).find(|part| part.is_held()) {
            part.watch =
                part.used.buffer.runs(0).next().and_then(|(start, _)| Watch::start(&site, start.addr(), false));
        }
    }

    /// Notes the buffers of this purpose that have changed since they were sealed.
    pub fn unseal(&mut self, purpose: Purpose) {
        let site = self.site;
        for part in self.each(purpose) {
            part.forbid(false);
            let (before, Use { name, buffer, .. }) = (part.checksum.take(), &part.used);
            let hit = part.watch.take().and_then(|watch| watch.hits().next()).map(findings::marked);
            if before.is_some() && has_returned(buffer.address().addr(), state::caller) && part.is_held() {
                let finding = format!("{name} of {site} belongs to a function that has returned");
                findings::note(finding, || format!("seen in {}", Site::here()));
            } else if before.is_some_and(|before| part.is_held() && checksum(buffer) != before) {
                let finding = format!("{name} of {site} changed before the operation was complete");
                let used = hit.map_or(String::new(), |place| format!("; it is used at {place}"));
                findings::note(finding, || format!("{} bytes, until {}{used}", buffer.bytes(), state::current_call()));
            } else if let Some(place) = hit.filter(|_| part.is_held()) {
                let finding = format!("{name} of {site} is used at {place} before the operation is complete");
                findings::note(finding, String::new);
            }
        }
    }

    /// The checksum of the first buffer, if that is sealed.
    pub fn first_checksum(&self) -> Option<u64> {
        self.parts.first()?.checksum
    }

    /// The library is about to write the buffers, which were sealed until now.
    pub fn before_delivery(&mut self) {
        self.unseal(Purpose::Write);
        for Part { used, if_changed, .. } in &mut self.parts {
            if_changed.iter_mut().for_each(|(_, before)| *before = checksum(&used.buffer));
        }
    }

    /// The program has learnt that the operation is complete, and has written at most so many bytes to each buffer.
    pub fn complete(mut self, bytes: usize) {
        self.unseal(Purpose::Write);
        self.unseal(Purpose::Read);
        for Part { used: Use { buffer, .. }, if_changed, if_filled, .. } in self.each(Purpose::Write) {
            if_filled.take_if(|misfit| misfit.room < Some(bytes)).into_iter().for_each(Misfit::note);
            mark_filled(buffer, bytes);
            let changed = if_changed.take().filter(|(_, before)| checksum(buffer) != *before);
            changed.into_iter().for_each(|(finding, _)| findings::note(finding, String::new));
        }
    }

    /// For a window's memory.
    pub fn freed(&self) -> Option<Freed> {
        CLAIMED.lock()[Purpose::Expose as usize].entries.get(&self.parts.first()?.key?)?.freed.clone()
    }
}

impl Part {
    fn is_held(&self) -> bool {
        self.key.is_some_and(|key| {
            CLAIMED.lock()[self.used.purpose as usize].entries.get(&key).is_some_and(|it| !it.is_void && !it.is_shared)
        })
    }

    fn forbid(&mut self, is_forbidden: bool) {
        if let Some(tool) = sanitizer::present().filter(|_| self.is_forbidden != is_forbidden) {
            self.used.buffer.runs(0).for_each(|(start, bytes)| tool.forbid(start.addr(), bytes, is_forbidden));
            self.is_forbidden = is_forbidden;
        }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.forbid(false);
        self.key.map(|key| CLAIMED.lock()[self.used.purpose as usize].entries.remove(&key));
    }
}

/// The program frees a heap block, from any thread. A window's memory is by custom freed after its last use.
pub fn freeing(block: Range<usize>, barriers: u64) {
    for (purpose, claimed) in CLAIMED.lock().iter_mut().enumerate() {
        for entry in claimed.near(&block).filter(|it| block.contains(&it.footprint.span.start)) {
            let finding = format!("{} of {} is freed at {} while in use", entry.name, entry.site, findings::here());
            entry.is_void = true;
            match purpose == Purpose::Expose as usize {
                true => entry.freed = Some(Freed { finding, barriers }),
                false => findings::note(finding, String::new),
            }
        }
    }
}

pub fn release() {
    *CLAIMED.lock() = [const { Claimed::EMPTY }; 3];
}
