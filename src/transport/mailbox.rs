//! The layout of a job's shared file, and the two ends of a ring in it.

use std::io::ErrorKind;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::door::{Door, Front, MAX_RINGS};
use super::pairs::{self, BERTH_BYTES, BERTHS_PER_RANK, Pair, Pairs};
use super::pallets::LARGEST_PALLET;
use super::processor::{Processor, allow_for_answer};
use super::ring::{Label, Packet, Position, Reader, Ring, Slot, Writer};
use super::{Address, Sends, Yields};
use crate::config;
use crate::error::{Error, Result};
use crate::platform::memory_file::MemoryFile;
use crate::platform::{file_server, futex};
use crate::sync::Shared;

/// How many rings, of how many slots and payload bytes. The first senders get the large ones, so that a
/// rank's memory stays bounded when everyone talks to everyone.
const CLASSES: [(usize, u32, u32); 4] =
    [(2, 512, 256 << 10), (6, 512, 128 << 10), (24, 128, 64 << 10), (MAX_RINGS, 32, 16 << 10)];
/// The reader polls these rings; writers of the others knock.
pub const POLLED_RINGS: usize = CLASSES[0].0 + CLASSES[1].0 + CLASSES[2].0;
/// Rings for processes of other jobs.
const GUEST_RINGS: usize = 512;
const ALIGNMENT: usize = 4096;

#[repr(C)]
struct Head {
    credit: CachePadded<AtomicU64>,
    writer: Address,
}

#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    slot_count: u32,
    data_bytes: u32,
}

impl Place {
    /// Within its owner's row.
    fn of(mut ring: usize) -> Self {
        let mut offset = 0;
        for (count, slot_count, data_bytes) in CLASSES {
            let place = Self { offset, slot_count, data_bytes };
            offset += ring.min(count) * place.bytes();
            if ring < count {
                return Self { offset, ..place };
            }
            ring -= count;
        }
        unreachable!("the last class holds every ring")
    }

    fn data_offset(self) -> usize {
        (size_of::<Head>() + self.slot_count as usize * size_of::<Slot>()).next_multiple_of(ALIGNMENT)
    }

    fn bytes(self) -> usize {
        self.data_offset() + self.data_bytes as usize
    }

    /// Bounds the pallets that a rank's many senders touch, as the classes do for its rings.
    fn longest_load(self) -> usize {
        if self.data_bytes >= CLASSES[1].2 { LARGEST_PALLET } else { LARGEST_PALLET / 4 }
    }

    /// # Safety
    /// `start` is where this place is mapped. The ring must not outlive `pair`.
    unsafe fn ring(self, start: *mut u8, pair: Option<&Pair>) -> Ring {
        // SAFETY: all within the place; the credit is the first field of `Head`.
        unsafe {
            let at = |offset| NonNull::new_unchecked(start.add(offset));
            Ring {
                credit: at(0).cast(),
                slots: at(size_of::<Head>()).cast(),
                slot_count: self.slot_count,
                data: at(self.data_offset()),
                data_bytes: self.data_bytes,
                processor: Processor::this(),
                shuttle: pair.map(|pair| pair.shuttle()),
                pallets: pair.map(|pair| pair.pallets(self.longest_load())),
            }
        }
    }
}

impl Address {
    fn rings(&self) -> usize {
        (self.job_size as usize + GUEST_RINGS).min(MAX_RINGS)
    }

    fn fronts_bytes(&self) -> usize {
        (self.job_size as usize * size_of::<Front>()).next_multiple_of(ALIGNMENT)
    }

    fn row_bytes(&self) -> usize {
        Place::of(self.rings()).offset
    }

    fn row_offset(&self, rank: u32) -> u64 {
        self.fronts_bytes() as u64 + u64::from(rank) * self.row_bytes() as u64
    }

    /// How much of the job's segment its mailboxes take.
    pub fn mailbox_bytes(&self) -> u64 {
        self.berth_offset(self.job_size, 0)
    }

    fn berth_offset(&self, rank: u32, berth: usize) -> u64 {
        let per_rank = BERTHS_PER_RANK.min(self.job_size as usize - 1);
        self.row_offset(self.job_size) + (rank as usize * per_rank + berth) as u64 * BERTH_BYTES as u64
    }
}

fn map(file: &MemoryFile, offset: u64, bytes: usize) -> Result<Shared<MmapRaw>> {
    file.map(offset, bytes).map(Shared::new).map_err(|cause| Error::from_os("map shared memory for messages", &cause))
}

/// This process's place in its job's file.
pub struct Mailbox {
    pub door: Door,
    address: Address,
    file: Arc<MemoryFile>,
    fronts: Shared<MmapRaw>,
    row: Shared<MmapRaw>,
    pairs: Pairs,
    remote_fences: bool,
    _probe: Box<u64>,
}

impl Mailbox {
    /// Waits for nobody. Where ranks are `oversubscribed`, sleeping is the rule, so senders pay for the fence.
    pub fn open(address: Address, file: Arc<MemoryFile>, oversubscribed: bool) -> Result<Self> {
        file.grow_to(address.mailbox_bytes())
            .map_err(|cause| Error::from_os("size the job's shared memory", &cause))?;
        let fronts = map(&file, 0, address.fronts_bytes())?;
        let row = map(&file, address.row_offset(address.rank), address.row_bytes())?;
        let remote_fences = !oversubscribed && futex::accept_remote_fences();
        let (door, probe) = (Door::new(&fronts, address.rank, remote_fences), Box::new(address.job));
        door.move_in(remote_fences, if config::SINGLE_COPY.is_on() { &raw const *probe as u64 } else { 0 });
        let pairs = Pairs::default();
        Ok(Self { door, address, file, fronts, row, pairs, remote_fences, _probe: probe })
    }

    #[inline]
    pub fn address(&self) -> Address {
        self.address
    }

    /// The segment of a process on this node, which has to be running if it is of another job.
    pub fn segment_of(&self, owner: &Address) -> Result<Arc<MemoryFile>> {
        if owner.job == self.address.job {
            return Ok(self.file.clone());
        }
        file_server::fetch(&owner.socket_name()).map(Arc::new).map_err(|cause| match cause.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                crate::error!(ProcAborted, "the process of the other job has ended")
            }
            _ => Error::from_os("reach the other job's shared memory", &cause),
        })
    }

    /// The door of a rank of this job.
    pub fn neighbour(&self, rank: u32) -> Door {
        Door::new(&self.fronts, rank, self.remote_fences)
    }

    pub fn door_of(&self, owner: &Address) -> Result<Door> {
        if owner.job == self.address.job {
            return Ok(self.neighbour(owner.rank));
        }
        Ok(Door::new(&map(&*self.segment_of(owner)?, 0, owner.fronts_bytes())?, owner.rank, self.remote_fences))
    }

    /// What the ring of that `index` between this process and `other` may use. Its two ends get the same answer.
    fn pair(&self, other: &Address, index: usize) -> Result<Option<Pair>> {
        let own = &self.address;
        if index >= POLLED_RINGS || other.job != own.job || other.rank >= own.job_size || other.rank == own.rank {
            return Ok(None);
        }
        self.pairs.with(own.rank, other.rank, || {
            let (lower, higher) = (own.rank.min(other.rank), own.rank.max(other.rank));
            let berth = self.neighbour(lower).claim_berth(higher);
            berth.map(|berth| map(&self.file, own.berth_offset(lower, berth), BERTH_BYTES)).transpose()
        })
    }

    /// Claims a ring of `owner`'s, or takes up the one that an earlier engine of this process left.
    pub fn outlet(&self, owner: &Address, door: Door, bookmark: Option<Bookmark>) -> Result<Outlet> {
        let file = self.segment_of(owner)?;
        let Some(index) = bookmark.map(|bookmark| bookmark.index).or_else(|| door.claim_ring(owner.rings())) else {
            return Err(crate::error!(Other, "the receiver already talks to {} processes, its limit", owner.rings()));
        };
        let place = Place::of(index);
        let offset = owner.row_offset(owner.rank) + place.offset as u64;
        let mapping = map(&file, offset, place.bytes());
        let (mapping, pair) =
            mapping.and_then(|mapping| Ok((mapping, self.pair(owner, index)?))).inspect_err(|_| {
                if bookmark.is_none() {
                    door.release_ring(index);
                }
            })?;
        // SAFETY: the claim makes this the ring's only writer, the outlet keeps it mapped, and the owner
        // reads the head only after the knock.
        let ring = unsafe {
            let head = mapping.as_mut_ptr().cast::<Head>();
            if bookmark.is_none() {
                (*head).writer = self.address;
                door.knock(index);
            }
            place.ring(head.cast(), pair.as_ref())
        };
        // SAFETY: as above.
        let writer = unsafe { Writer::new(ring, bookmark.map(|bookmark| bookmark.position).unwrap_or_default()) };
        Ok(Outlet { writer, index, door, _memory: (mapping, pair) })
    }

    /// The reading end of a ring that was knocked for, and who writes it. Open each only once at a time.
    pub fn inlet(&self, index: usize) -> (Inlet, Address) {
        assert!(index < self.address.rings());
        let place = Place::of(index);
        // SAFETY: the place is within the row, which the inlet keeps mapped.
        unsafe {
            let start = self.row.as_mut_ptr().add(place.offset);
            let writer = (*start.cast::<Head>()).writer;
            let pair = self.pair(&writer, index).unwrap_or_else(|_| pairs::lack_of_memory());
            let reader = Reader::new(place.ring(start, pair.as_ref()));
            (Inlet { reader, _memory: (self.row.clone(), pair) }, writer)
        }
    }

    /// Wipes the ring of a process that has ended, for another to claim.
    pub fn recycle(&self, index: usize, inlet: Inlet) {
        drop(inlet);
        let place = Place::of(index);
        if self.file.discard(self.address.row_offset(self.address.rank) + place.offset as u64, place.bytes()).is_ok() {
            self.door.release_ring(index);
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.door.move_out();
    }
}

/// Where an [`Outlet`] stopped.
#[derive(Clone, Copy)]
pub struct Bookmark {
    index: usize,
    position: Position,
}

pub struct Outlet {
    writer: Writer,
    index: usize,
    door: Door,
    _memory: (Shared<MmapRaw>, Option<Pair>),
}

impl Sends for Outlet {
    const IS_DEAR: bool = false;

    #[inline(always)]
    fn largest_payload(&self) -> usize {
        self.writer.largest_payload()
    }

    #[inline(always)]
    fn has_pallet(&self, length: usize) -> bool {
        self.writer.has_pallet(length)
    }

    #[inline(always)]
    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let is_written = self.writer.try_write(label, words, length, fill);
        if is_written {
            if self.index >= POLLED_RINGS {
                self.door.knock(self.index);
            }
            self.door.wake();
        }
        is_written
    }
}

impl Outlet {
    pub fn bookmark(&self) -> Bookmark {
        Bookmark { index: self.index, position: self.writer.position() }
    }
}

pub struct Inlet {
    reader: Reader,
    _memory: (Shared<MmapRaw>, Option<Pair>),
}

impl Inlet {
    #[inline(always)]
    pub fn has_packet(&self) -> bool {
        self.reader.has_packet()
    }

    /// As [`Reader::watch_for_short`].
    #[inline(always)]
    pub fn watch_for_short(&self, kind: u8, room: usize, turns: u32) -> Option<Packet> {
        if turns > 0 && self.reader.awaits_shuttle() {
            allow_for_answer();
        }
        self.reader.watch_for_short(kind, room, turns)
    }

    /// Looks for a packet once, and then `turns` more times.
    #[inline(always)]
    pub fn watch(&self, mut turns: u32) -> Option<Packet> {
        loop {
            if let Some(packet) = self.reader.peek() {
                return Some(packet);
            }
            turns = turns.checked_sub(1)?;
        }
    }
}

impl Yields for Inlet {
    #[inline(always)]
    fn peek(&self) -> Option<Packet> {
        self.reader.peek()
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.reader.prefetch();
    }

    #[inline(always)]
    fn consume(&mut self, packet: Packet) -> bool {
        self.reader.consume(packet)
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.reader.return_credit();
    }
}
