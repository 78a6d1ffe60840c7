//! The layout of a job's shared file, and the two ends of a ring in it.

use std::io::ErrorKind;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::control_block::{ControlBlock, Fields, MAX_RINGS};
use super::distance::{Distance, Samples};
use super::pair_segment::{self, PAIR_BYTES, PAIRS_PER_RANK, PairSegment, PairSegments};
use super::ring::{Position, Reader, Ring, Writer};
use super::send_pool::SendPool;
use super::slot::Slot;
use crate::config;
use crate::error::{Error, Result};
use crate::peers::Address;
use crate::platform::bulk::SKEW;
use crate::platform::cpu_profile::{CpuProfile, allow_for_answer};
use crate::platform::file_server;
use crate::platform::memory_file::MemoryFile;
use crate::progress::Cores;
use crate::sync::Shared;
use crate::transport::{Label, Packet, PacketReceiver, PacketSender};

/// How many rings, of how many slots and payload bytes. On a node too large for all senders to get a
/// large one, payloads go through their pools instead.
const CLASSES: [(usize, u32, u32); 4] =
    [(2, 512, 256 << 10), (6, 512, 128 << 10), (24, 128, 16 << 10), (MAX_RINGS, 32, 16 << 10)];
const RANKS_WITHOUT_POOLS: usize = 1 + CLASSES[0].0 + CLASSES[1].0;
/// Rings for processes of other jobs.
const GUEST_RINGS: usize = 512;
const ALIGNMENT: usize = 4096;

#[repr(C)]
struct Head {
    credit: CachePadded<AtomicU64>,
    /// The reader polls this ring at present, so its writer need not notify.
    is_polled: AtomicBool,
    writer: Address,
    distance: Distance,
}

/// The start of a ring that the end which holds this keeps mapped.
struct HeadAddress(usize);

impl std::ops::Deref for HeadAddress {
    type Target = Head;

    #[inline(always)]
    fn deref(&self) -> &Head {
        // SAFETY: the ring is mapped, and since it was claimed only its atomics change.
        unsafe { &*(self.0 as *const Head) }
    }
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
        (size_of::<Head>() + self.slot_count as usize * size_of::<Slot>()).next_multiple_of(SKEW)
    }

    fn bytes(self) -> usize {
        (self.data_offset() + self.data_bytes as usize).next_multiple_of(ALIGNMENT)
    }

    /// # Safety
    /// `start` is where this place is mapped. The ring must not outlive `pair`, or the mapping of `pool`.
    unsafe fn ring(self, start: *mut u8, pair: Option<&PairSegment>, pool: Option<(&MmapRaw, u32)>) -> Ring {
        // SAFETY: all within the place; the credit is the first field of `Head`.
        unsafe {
            let at = |offset| NonNull::new_unchecked(start.add(offset));
            Ring {
                credit: at(0).cast(),
                slots: at(size_of::<Head>()).cast(),
                slot_count: self.slot_count,
                data: at(self.data_offset()),
                data_bytes: self.data_bytes,
                profile: CpuProfile::this(),
                fastbox: pair.map(|pair| pair.fastbox()),
                cells: pair.map(|pair| pair.cells(pool.is_none())),
                pool: pool.map(|(pool, reader)| SendPool::new(NonNull::new_unchecked(pool.as_mut_ptr()), reader)),
            }
        }
    }
}

impl Address {
    fn rings(&self) -> usize {
        (self.job_size as usize + GUEST_RINGS).min(MAX_RINGS)
    }

    /// With the [`Cores`] at their end.
    fn control_blocks_bytes(&self) -> usize {
        (self.job_size as usize * size_of::<Fields>() + size_of::<Cores>()).next_multiple_of(ALIGNMENT)
    }

    fn row_bytes(&self) -> usize {
        Place::of(self.rings()).offset
    }

    fn row_offset(&self, rank: u32) -> u64 {
        self.control_blocks_bytes() as u64 + u64::from(rank) * self.row_bytes() as u64
    }

    /// How much of the job's segment is for messages.
    pub fn ring_bytes(&self) -> u64 {
        self.pool_offset(self.job_size)
    }

    fn pool_offset(&self, rank: u32) -> u64 {
        self.pair_offset(self.job_size, 0) + u64::from(rank) * SendPool::BYTES as u64
    }

    fn pair_offset(&self, rank: u32, pair: usize) -> u64 {
        let per_rank = PAIRS_PER_RANK.min(self.job_size as usize - 1);
        self.row_offset(self.job_size) + (rank as usize * per_rank + pair) as u64 * PAIR_BYTES as u64
    }
}

fn map(file: &MemoryFile, offset: u64, bytes: usize) -> Result<Shared<MmapRaw>> {
    file.map(offset, bytes).map(Shared::new).map_err(|cause| Error::from_os("map shared memory for messages", &cause))
}

/// This process's place in its job's file.
pub struct Segment {
    pub control: ControlBlock,
    address: Address,
    file: Arc<MemoryFile>,
    blocks: Shared<MmapRaw>,
    row: Shared<MmapRaw>,
    pairs: PairSegments,
    pool: Option<Shared<MmapRaw>>,
    oversubscribed: bool,
    _probe: Box<u64>,
}

impl Segment {
    /// Waits for nobody. Where ranks are `oversubscribed`, sleeping is the rule, so senders pay for the fence.
    pub fn open(address: Address, file: Arc<MemoryFile>, ranks_on_node: usize, oversubscribed: bool) -> Result<Self> {
        file.grow_to(address.ring_bytes()).map_err(|cause| Error::from_os("size the job's shared memory", &cause))?;
        let blocks = map(&file, 0, address.control_blocks_bytes())?;
        let row = map(&file, address.row_offset(address.rank), address.row_bytes())?;
        let (control, probe) = (ControlBlock::new(&blocks, address.rank), Box::new(address.job));
        control.attach(!oversubscribed, if config::SINGLE_COPY.is_on() { &raw const *probe as u64 } else { 0 });
        let pairs = PairSegments::default();
        let pool = (ranks_on_node > RANKS_WITHOUT_POOLS)
            .then(|| map(&file, address.pool_offset(address.rank), SendPool::BYTES));
        let pool = pool.transpose()?;
        Ok(Self { control, address, file, blocks, row, pairs, pool, oversubscribed, _probe: probe })
    }

    /// The segment of a process on this node, which has to be running if it is of another job.
    pub fn segment_of(&self, owner: &Address) -> Result<Arc<MemoryFile>> {
        if owner.job == self.address.job {
            return Ok(self.file.clone());
        }
        file_server::fetch(&owner.socket_name()).map(Arc::new).map_err(|cause| match cause.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                crate::error!(ProcFailed, "the process of the other job has ended")
            }
            _ => Error::from_os("reach the other job's shared memory", &cause),
        })
    }

    #[inline(always)]
    pub fn cores(&self) -> &Cores {
        // SAFETY: the mapping ends with it, at the end of a page, and it is all atomics.
        unsafe { &*self.blocks.as_ptr().add(self.blocks.len() - size_of::<Cores>()).cast() }
    }

    /// The control block of a rank of this job.
    #[inline(always)]
    pub fn neighbour(&self, rank: u32) -> ControlBlock {
        ControlBlock::new(&self.blocks, rank)
    }

    pub fn control_block_of(&self, owner: &Address) -> Result<ControlBlock> {
        if owner.job == self.address.job {
            return Ok(self.neighbour(owner.rank));
        }
        Ok(ControlBlock::new(&map(&*self.segment_of(owner)?, 0, owner.control_blocks_bytes())?, owner.rank))
    }

    /// What the rings between this process and `other` share. Both get the same answer.
    fn pair(&self, other: &Address) -> Result<Option<PairSegment>> {
        let own = &self.address;
        if other.job != own.job || other.rank >= own.job_size || other.rank == own.rank {
            return Ok(None);
        }
        self.pairs.with(own.rank, other.rank, || {
            let (lower, higher) = (own.rank.min(other.rank), own.rank.max(other.rank));
            let pair = self.neighbour(lower).claim_pair(higher);
            pair.map(|pair| map(&self.file, own.pair_offset(lower, pair), PAIR_BYTES)).transpose()
        })
    }

    /// Claims a ring of `owner`'s, or takes up the one that an earlier engine of this process left.
    pub fn sender(&self, owner: &Address, control: ControlBlock, bookmark: Option<Bookmark>) -> Result<RingSender> {
        let file = self.segment_of(owner)?;
        let Some(index) = bookmark.map(|bookmark| bookmark.index).or_else(|| control.claim_ring(owner.rings())) else {
            return Err(crate::error!(Other, "the receiver already talks to {} processes, its limit", owner.rings()));
        };
        let place = Place::of(index);
        let offset = owner.row_offset(owner.rank) + place.offset as u64;
        let mapping = map(&file, offset, place.bytes());
        let (mapping, pair) = mapping.and_then(|mapping| Ok((mapping, self.pair(owner)?))).inspect_err(|_| {
            if bookmark.is_none() {
                control.release_ring(index);
            }
        })?;
        let pool = self.pool.clone().filter(|_| owner.job == self.address.job);
        // SAFETY: the claim makes this the ring's only writer, the sender keeps it mapped, and the owner
        // reads the head only after the notify.
        let ring = unsafe {
            let head = mapping.as_mut_ptr().cast::<Head>();
            if bookmark.is_none() {
                (*head).writer = self.address;
                control.notify(index);
            }
            place.ring(head.cast(), pair.as_ref(), pool.as_deref().map(|pool| (pool, owner.rank)))
        };
        // SAFETY: as above.
        let writer = unsafe { Writer::new(ring, bookmark.map(|bookmark| bookmark.position).unwrap_or_default()) };
        Ok(RingSender {
            writer,
            head: HeadAddress(mapping.as_mut_ptr() as usize),
            index,
            control,
            _memory: (mapping, pair, pool),
        })
    }

    /// The reading end of a ring that was notified for, and who writes it. Open each only once at a time.
    pub fn receiver(&self, index: usize) -> (RingReceiver, Address) {
        assert!(index < self.address.rings());
        let place = Place::of(index);
        // SAFETY: the place is within the row, which the receiver keeps mapped.
        unsafe {
            let start = self.row.as_mut_ptr().add(place.offset);
            let writer = (*start.cast::<Head>()).writer;
            let pair = self.pair(&writer).unwrap_or_else(|_| pair_segment::lack_of_memory());
            let map_pool = |_| map(&self.file, writer.pool_offset(writer.rank), SendPool::BYTES);
            let pool = self.pool.as_ref().filter(|_| writer.job == self.address.job).map(map_pool);
            let pool = pool.transpose().unwrap_or_else(|_| pair_segment::lack_of_memory());
            let reader =
                Reader::new(place.ring(start, pair.as_ref(), pool.as_deref().map(|it| (it, self.address.rank))));
            let (head, samples) = (HeadAddress(start as usize), (!self.oversubscribed).then(Samples::default));
            (RingReceiver { reader, head, samples, _memory: (self.row.clone(), pair, pool) }, writer)
        }
    }

    /// Wipes the ring of a process that has ended, for another to claim.
    pub fn recycle(&self, index: usize, receiver: RingReceiver) {
        drop(receiver);
        let place = Place::of(index);
        if self.file.discard(self.address.row_offset(self.address.rank) + place.offset as u64, place.bytes()).is_ok() {
            self.control.release_ring(index);
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.control.detach();
    }
}

/// What an end keeps mapped: its ring, the pair's segment and the writer's pool.
type Memory = (Shared<MmapRaw>, Option<PairSegment>, Option<Shared<MmapRaw>>);

/// Where a [`RingSender`] stopped.
#[derive(Clone, Copy)]
pub struct Bookmark {
    index: usize,
    position: Position,
}

pub struct RingSender {
    writer: Writer,
    head: HeadAddress,
    index: usize,
    control: ControlBlock,
    _memory: Memory,
}

impl PacketSender for RingSender {
    const IS_COSTLY: bool = false;

    #[inline(always)]
    fn largest_payload(&self) -> usize {
        self.writer.largest_payload()
    }

    #[inline(always)]
    fn has_eager_cell(&self, length: usize) -> bool {
        self.writer.has_eager_cell(length)
    }

    #[inline(always)]
    fn trades_eager_cells(&self) -> bool {
        self.writer.trades_eager_cells()
    }

    #[inline(always)]
    fn has_late_reader(&self) -> bool {
        self.control.is_oversubscribed()
    }

    #[inline(always)]
    fn bypasses_caches(&self, length: usize) -> bool {
        self.head.distance.note_writing(length)
    }

    #[inline(always)]
    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let is_written = self.writer.try_write(label, words, length, fill);
        if is_written {
            if !self.head.is_polled.load(Relaxed) {
                self.control.notify(self.index);
            }
            self.control.wake();
        }
        is_written
    }
}

impl RingSender {
    pub fn has_space_for(&self, bytes: usize) -> bool {
        self.writer.has_space_for(bytes)
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { index: self.index, position: self.writer.position() }
    }
}

pub struct RingReceiver {
    reader: Reader,
    head: HeadAddress,
    samples: Option<Samples>,
    _memory: Memory,
}

impl RingReceiver {
    /// A packet that is written just as this turns false may come with no notification.
    pub fn set_polled(&self, is_polled: bool) {
        if self.head.is_polled.load(Relaxed) != is_polled {
            self.head.is_polled.store(is_polled, Relaxed);
        }
    }

    #[inline(always)]
    pub fn has_packet(&self) -> bool {
        self.reader.has_packet()
    }

    /// As [`Reader::place`].
    #[inline]
    pub fn place(&self) -> u32 {
        self.reader.place()
    }

    #[inline(always)]
    pub fn next_label(&self) -> Option<Label> {
        self.reader.next_label()
    }

    /// As [`Reader::poll_short`].
    #[inline(always)]
    pub fn poll_short(&self, kind: u8, capacity: usize, turns: u32) -> Option<Packet> {
        if turns > 0 && self.reader.awaits_fastbox() {
            allow_for_answer();
        }
        self.reader.poll_short(kind, capacity, turns)
    }

    /// Looks for a packet once, and then `turns` more times.
    #[inline(always)]
    pub fn poll(&self, mut turns: u32) -> Option<Packet> {
        loop {
            if let Some(packet) = self.peek() {
                return Some(packet);
            }
            turns = turns.checked_sub(1)?;
        }
    }
}

impl PacketReceiver for RingReceiver {
    #[inline(always)]
    fn peek(&self) -> Option<Packet> {
        let mut packet = self.reader.peek()?;
        packet.is_in_ring = packet.is_in_ring && !self.head.distance.is_far(packet.length);
        Some(packet)
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.reader.prefetch();
    }

    #[inline(always)]
    fn consume(&mut self, packet: Packet) -> bool {
        self.head.distance.note_read(packet.length, &mut self.samples);
        self.reader.consume(packet)
    }
}

impl Drop for RingReceiver {
    fn drop(&mut self) {
        self.set_polled(false);
        self.reader.return_credit();
    }
}
