//! Following a window's operations from their start to the synchronisation that completes them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::buffers::{self, Duties, SharedClaim};
use super::claims::{Claim, Purpose};
use super::collectives::is_within_job;
use super::conflicts::{self, Access, Effect};
use super::exchange;
use super::findings::{self, Site};
use super::fit::Declared;
use super::footprint::Footprint;
use super::operands::note_misapplied;
use super::ordering;
use super::regions::has_returned;
use super::signature::Signature;
use super::watch::Watch;
use crate::coll::{Team, plain};
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::op::Builtin;
use crate::platform::process;
use crate::request::Request;
use crate::rma::{Flavor, TargetBuffer, Window};
use crate::sync::{self, ProcessLock};
use crate::tool::state;

/// So many operations of an epoch are remembered, and a new one is compared with the latest few.
const MOST_KEPT: usize = 1024;
const MOST_COMPARED: usize = 32;
/// On the window's internal lane.
const TAG: i32 = 0xfffd;
const SYNCHRONISING: [&str; 3] = ["MPI_Barrier", "MPI_Win_create", "MPI_Win_allocate"];

/// By context.
static WINDOWS: ProcessLock<BTreeMap<u64, Followed>> = ProcessLock::new(BTreeMap::new());
/// Counts the barriers of the whole job. Accesses under shared locks that follow the same one directly are unordered.
static BARRIERS: AtomicU64 = AtomicU64::new(0);
/// The informative calls up to the latest barrier.
static CALLS_AT_BARRIER: AtomicU64 = AtomicU64::new(u64::MAX);

/// A one-sided operation's effect and its buffers.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub effect: Effect,
    pub op: Option<Builtin>,
    pub origin: Option<&'a Buffer>,
    pub compare: Option<&'a Buffer>,
    pub result: Option<&'a Buffer>,
}

/// A fence's assertions.
#[derive(Clone, Copy)]
pub struct Promises {
    pub no_precede: bool,
    pub no_succeed: bool,
    pub no_put: bool,
    pub no_store: bool,
}

/// A call that has succeeded. `None` stands for all targets.
pub enum Synchronisation<'a> {
    Fence(Promises),
    Post(&'a Group, bool),
    Start(&'a Group),
    Complete,
    Wait,
    Lock { target: Option<Rank>, is_exclusive: bool },
    Unlock(Option<Rank>),
    Flush { target: Option<Rank>, locally: bool },
    Free,
}

struct Operation {
    target: Rank,
    effect: Effect,
    footprint: Footprint,
    basic: Option<Predefined>,
    op: Option<Builtin>,
    /// Of a put's data.
    checksum: Option<u64>,
    /// An operation that fetches is over once it is complete at its origin.
    fetch: Option<SharedClaim>,
    site: Site,
}

/// One byte of a rank's window, since a fence.
struct Watched {
    offset: usize,
    all: Watch,
    stores: Watch,
    informative_calls: u64,
}

#[derive(Default)]
struct Followed {
    /// By address. Each comes with its call, until its function is found to have returned.
    memory: BTreeMap<usize, (Claim, Option<Site>)>,
    /// Each with its target and its thread.
    claims: Vec<(Rank, usize, SharedClaim)>,
    operations: VecDeque<Operation>,
    /// The first operation that only a fence can complete.
    unfenced: Option<Site>,
    unordered: Vec<(Rank, Access)>,
    /// For each target, the barriers before its latest access.
    latest: BTreeMap<Rank, u64>,
    /// Whether each is exclusive.
    locks: BTreeMap<Option<Rank>, bool>,
    started: BTreeSet<Rank>,
    posted: Vec<Rank>,
    no_put: Option<Site>,
    declared: Option<Declared>,
    /// What this rank has done to its own memory since a fence, other than as a target.
    local: Vec<Access>,
    watched: Option<Watched>,
    /// The byte to watch, since programs reach the same ones again and again.
    last_reached: usize,
}

fn with<T>(window: &Window, visit: impl FnOnce(&mut Followed) -> T) -> T {
    visit(WINDOWS.lock().entry(window.team().channel().id().0).or_default())
}

pub fn stop() {
    *WINDOWS.lock() = BTreeMap::new();
}

pub fn barriers() -> u64 {
    BARRIERS.load(Relaxed)
}

pub fn in_collective(team: &Team) {
    let is_barrier = |start: &&str| state::current_call().as_str().starts_with(start);
    if team.size() == team.endpoint().world().size() && SYNCHRONISING.iter().any(is_barrier) {
        BARRIERS.fetch_add(1, Relaxed);
        CALLS_AT_BARRIER.store(ordering::informative_calls(), Relaxed);
    }
}

fn follows_barrier() -> bool {
    CALLS_AT_BARRIER.load(Relaxed) == ordering::informative_calls() && !sync::is_threaded()
}

/// The program has given the window memory of its own.
pub fn attached(window: &Window, memory: &Buffer) {
    let (base, site) = (memory.address().addr(), Site::here());
    if state::checks() && memory.bytes() > 0 && !process::is_mapped(base..base.saturating_add(memory.bytes())) {
        let fault = if base == 0 { "is a null pointer" } else { "is not valid memory" };
        return findings::note(format!("the memory of {site} {fault}"), || format!("{} bytes", memory.bytes()));
    }
    let claim = Claim::new([Purpose::Expose.of("the memory", memory)]);
    let is_sound = claim.is_sound();
    let declared = (state::checks() && window.flavor() == Flavor::Create).then(|| Declared::at(base, &site)).flatten();
    with(window, |followed| {
        followed.declared = declared;
        followed.memory.insert(base, (claim, Some(site).filter(|_| is_sound)));
        followed.look_for_dead_frames();
    });
}

pub fn detached(window: &Window, base: usize) {
    with(window, |followed| followed.memory.remove(&base));
}

fn compare_types(local: &Buffer, target: &Datatype, bytes: usize, site: &Site) {
    if local.datatype().basic().is_none_or(|basic| Some(basic) != target.basic()) {
        let [here, there] = [local.datatype(), target].map(|datatype| Signature::of_first(bytes, datatype));
        if !here.matches(there) {
            let finding =
                format!("{site} has {} at the origin, but {} at the target", here.type_name(), there.type_name());
            findings::note(finding, || here.to_string());
        }
    }
}

pub fn operate(
    window: &Window, at: TargetBuffer, operands: Operands, perform: impl FnOnce(TargetBuffer) -> Result<()>,
) -> Result<()> {
    let Operands { effect, op, origin, compare, result } = operands;
    // The one call may well write its result over an operand that it has read.
    let is_apart = |read: &&Buffer| result.is_none_or(|result| result.address() != read.address());
    let read = [("origin_addr", origin), ("compare_addr", compare)].into_iter();
    let read = read.filter_map(|(name, buffer)| Some(Purpose::Read.of(name, buffer.filter(is_apart)?)));
    let written =
        result.map(|it| Purpose::Write.of(if effect == Effect::Get { "origin_addr" } else { "result_addr" }, it));
    let mut claim = Claim::new(read.chain(written));
    let (target, displacement, datatype) = (at.rank, at.displacement, at.datatype.clone());
    let bytes = at.count.saturating_mul(datatype.size()).min(result.or(origin).map_or(0, Buffer::bytes));
    perform(at)?;
    if result.is_some() {
        window.complete_locally(target)?;
    }
    claim.seal(Purpose::Read);
    claim.seal(Purpose::Write);
    let (checksum, claim) = (claim.first_checksum().filter(|_| effect == Effect::Put), SharedClaim::new(claim));
    let operation = (state::checks() && bytes > 0).then(|| {
        let (site, base) = (Site::here(), (displacement as usize).wrapping_mul(window.disp_unit_of(target)));
        origin
            .into_iter()
            .chain(result)
            .for_each(|local| compare_types(local, &datatype, bytes.min(local.bytes()), &site));
        op.inspect(|&op| note_misapplied(op, &datatype, true));
        let (footprint, fetch) = (Footprint::new(base, &datatype, bytes), result.map(|_| claim.clone()));
        Operation { target, effect, footprint, basic: datatype.basic(), op, checksum, fetch, site }
    });
    with(window, |followed| {
        // A request takes the latest.
        followed.claims.truncate(MOST_KEPT);
        followed.claims.push((target, process::thread_id(), claim));
        if let Some(operation) = operation {
            followed.add_local(window, origin.filter(|_| effect != Effect::Fetch), Effect::Get, &operation.site);
            followed.add_local(window, result, Effect::Put, &operation.site);
            followed.add(window, operation);
        }
    });
    Ok(())
}

/// The request for this thread's latest operation.
pub fn guard(window: &Window, request: Request) -> Request {
    let own = |followed: &mut Followed| {
        followed.claims.iter().rfind(|it| it.1 == process::thread_id()).map(|it| it.2.clone())
    };
    let duties = Duties { claim: with(window, own).unwrap_or_default(), ..Duties::default() };
    buffers::guard(window.team().endpoint(), request, duties)
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub fn put(origin: &'a Buffer) -> Self {
        Self { effect: Effect::Put, op: None, origin: Some(origin), compare: None, result: None }
    }

    #[inline(always)]
    pub fn get(result: &'a Buffer) -> Self {
        Self { effect: Effect::Get, op: None, origin: None, compare: None, result: Some(result) }
    }

    #[inline(always)]
    pub fn accumulate(origin: &'a Buffer, result: Option<&'a Buffer>, op: Builtin) -> Self {
        let effect = if op == Builtin::NoOp { Effect::Fetch } else { Effect::Update };
        Self { effect, op: Some(op), origin: Some(origin), compare: None, result }
    }

    #[inline(always)]
    pub fn compare_and_swap(new: &'a Buffer, expected: &'a Buffer, result: &'a Buffer) -> Self {
        Self { compare: Some(expected), ..Self::accumulate(new, Some(result), Builtin::Replace) }
    }
}

impl Operation {
    fn told_by(&self, origin: Rank, period: u64) -> (Rank, Access) {
        let access = Access::new(origin, self.effect, period, self.footprint.runs(), self.site.to_string());
        (self.target, Access { basic: self.basic, op: self.op, ..access })
    }
}

impl Followed {
    /// An operation's buffer at the origin may lie in the window.
    fn add_local(&mut self, window: &Window, buffer: Option<&Buffer>, effect: Effect, site: &Site) {
        let is_fenced = self.locks.is_empty() && self.started.is_empty() && self.local.len() < MOST_KEPT;
        let Some(buffer) = buffer.filter(|_| is_fenced) else { return };
        let offset = buffer.address().addr().wrapping_sub(window.base().addr());
        if offset < window.size as usize {
            let (footprint, call) =
                (Footprint::new(offset, buffer.datatype(), buffer.bytes()), format!("a buffer of {site}"));
            self.local.push(Access::new(window.team().rank(), effect, u64::MAX, footprint.runs(), call));
        }
    }

    fn start_watching(&mut self, window: &Window) -> Option<Watched> {
        let (offset, site) = (self.last_reached, Site::here());
        (offset < window.size as usize && window.flavor() != Flavor::Shared).then_some(())?;
        let watch = |only_stores| Watch::start(&site, window.base().addr() + offset, only_stores);
        Some(Watched {
            offset,
            all: watch(false)?,
            stores: watch(true)?,
            informative_calls: ordering::informative_calls(),
        })
    }

    fn stop_watching(&mut self, rank: Rank, no_store: bool) {
        let Some(Watched { offset, all, stores, informative_calls }) = self.watched.take() else { return };
        let stores: Vec<_> = stores.hits().collect();
        if let Some(&store) = stores.first().filter(|_| no_store) {
            let finding =
                format!("{} asserts MPI_MODE_NOSTORE after a store at {}", Site::here(), findings::marked(store));
            findings::note(finding, String::new);
        }
        // A message may order a load or a store within an epoch.
        self.local.extend(all.hits().filter(|_| ordering::is_next_after(informative_calls)).map(|hit| {
            let (effect, noun) = if stores.contains(&hit) { (Effect::Put, "store") } else { (Effect::Get, "load") };
            let (byte, call) = (offset..offset + 1, format!("a {noun} at {}", findings::marked(hit)));
            Access::new(rank, effect, u64::MAX, &[byte], call)
        }));
    }

    fn compare_with_declared(&self, window: &Window, access: &Access) -> Option<()> {
        let (basic, offset) = (access.basic?, access.runs.first()?.start);
        let held = self.declared.as_ref()?.clash(window.base().addr() + offset, basic)?;
        let finding = format!("{} describes its target as {}, but {held}", access.call, basic.name());
        findings::note(finding, || format!("rank {} reaches byte {offset} of {window}", access.origin));
        None
    }

    fn add(&mut self, window: &Window, new: Operation) {
        let (rank, site) = (window.team().rank(), new.site);
        let rivals = self.operations.iter().rev().take(MOST_COMPARED).filter(|old| {
            // Putting the same data again changes nothing.
            let is_repeat =
                old.checksum.is_some() && (old.checksum, &old.footprint.span) == (new.checksum, &new.footprint.span);
            old.target == new.target && old.effect.conflicts_with(new.effect) && !is_repeat
        });
        let mut rivals = rivals.filter(|old| !old.fetch.as_ref().is_some_and(SharedClaim::is_complete));
        if let Some((bytes, old)) = rivals.find_map(|old| Some((old.footprint.shared_with(&new.footprint)?, old))) {
            conflicts::note(
                [(&old.site.to_string(), rank), (&site.to_string(), rank)],
                bytes,
                new.target,
                &window.to_string(),
            );
        }
        if new.effect.writes() && new.footprint.covers_a_byte_twice() {
            findings::note(format!("target_datatype of {site} has entries that overlap"), String::new);
        }
        match self.locks.get(&Some(new.target)).or(self.locks.get(&None)) {
            Some(false) if follows_barrier() && self.unordered.len() < MOST_KEPT => {
                self.unordered.push(new.told_by(rank, barriers()));
            }
            None if !self.started.contains(&new.target) => _ = self.unfenced.get_or_insert(site),
            _ => {}
        }
        self.operations.drain(..self.operations.len().saturating_sub(MOST_KEPT));
        self.latest.insert(new.target, barriers());
        self.operations.push_back(new);
    }

    fn complete_locally(&mut self, target: Option<Rank>) {
        self.claims.extract_if(.., |it| target.is_none_or(|target| target == it.0)).for_each(|it| it.2.complete());
    }

    /// Ends the epoch of all operations, and gives them as their targets are told.
    fn end_epoch(&mut self, rank: Rank) -> Vec<(Rank, Access)> {
        self.complete_locally(None);
        self.operations.drain(..).map(|operation| operation.told_by(rank, u64::MAX)).collect()
    }

    fn require_fenced(&mut self) {
        if let Some(site) = self.unfenced.take() {
            findings::note(format!("no MPI_Win_fence completes {site} before {}", Site::here()), String::new);
        }
    }

    /// Notes the memory that was freed before so many barriers had passed.
    fn look_for_freed(&mut self, barriers: u64) {
        let is_early = |claim: &Claim| claim.freed().filter(|freed| freed.barriers < barriers);
        self.memory.retain(|_, (claim, _)| is_early(claim).map(|it| findings::note(it.finding, String::new)).is_none());
    }

    fn look_for_dead_frames(&mut self) {
        for (base, (_, site)) in &mut self.memory {
            if let Some(site) = site.take_if(|_| state::checks() && has_returned(*base, state::caller)) {
                let finding = format!("the memory of {site} belongs to a function that has returned");
                findings::note(finding, || format!("seen in {}", Site::here()));
            }
        }
    }
}

fn encoded_for<'a>(targets: impl Iterator<Item = Rank>, accesses: &'a [(Rank, Access)]) -> Vec<Vec<u8>> {
    let mut by_target = BTreeMap::<_, Vec<&'a Access>>::new();
    accesses.iter().for_each(|(target, access)| by_target.entry(*target).or_default().push(access));
    targets
        .map(|rank| by_target.get(&rank).and_then(|own| postcard::to_allocvec(own).ok()).unwrap_or_default())
        .collect()
}

/// At the target, with what the origins have sent.
fn judge(window: &Window, encoded: Vec<Vec<u8>>, no_put: Option<Site>) {
    let mut accesses: Vec<Access> =
        encoded.iter().flat_map(|bytes| postcard::from_bytes::<Vec<_>>(bytes).unwrap_or_default()).collect();
    // Attached memory may be freed while other parts are in use.
    if let Some(period) =
        accesses.iter().map(|access| access.period).max().filter(|_| window.flavor() == Flavor::Create)
    {
        with(window, |followed| followed.look_for_freed(period));
    }
    if let (Some(site), Some(access)) = (no_put, accesses.iter().find(|access| access.effect.writes())) {
        findings::note(format!("{site} asserts MPI_MODE_NOPUT, but {} follows", access.call), || {
            format!("from rank {}", access.origin)
        });
    }
    with(window, |followed| {
        accesses.iter().for_each(|access| _ = followed.compare_with_declared(window, access));
        followed.last_reached =
            accesses.iter().find_map(|it| it.runs.first()).map_or(followed.last_reached, |it| it.start);
        accesses.append(&mut followed.local);
    });
    conflicts::find(&accesses, window.team().rank(), &window.to_string());
}

/// Collective. `asserted` are modes that all ranks must give, or none.
fn tell_targets(window: &Window, accesses: &[(Rank, Access)], asserted: [bool; 2], no_put: Option<Site>) -> Result<()> {
    let (team, [first, second]) = (window.team(), asserted.map(i64::from));
    let votes = [(!accesses.is_empty()).into(), first, -first, second, -second];
    let [any, most @ ..] = team.endpoint().block_on(plain::max(team.begin(), votes))?;
    for (mode, votes) in ["MPI_MODE_NOPRECEDE", "MPI_MODE_NOSUCCEED"].into_iter().zip(most.chunks(2)) {
        if votes[0] != -votes[1] {
            findings::note(format!("only some ranks assert {mode} in {}", Site::here()), String::new);
        }
    }
    if any > 0 {
        let told = plain::alltoall_bytes(team.begin(), encoded_for(0..team.size(), accesses));
        judge(window, team.endpoint().block_on(told)?, no_put);
    }
    Ok(())
}

pub fn synchronised(window: &Window, call: Synchronisation) -> Result<()> {
    let (team, rank) = (window.team(), window.team().rank());
    let exchanges = || state::checks() && is_within_job(team);
    let ranks_of = |group: &Group| group.iter().filter_map(|peer| window.group().rank_of(peer)).collect::<Vec<_>>();
    match call {
        Synchronisation::Flush { target, locally: true } => with(window, |it| it.complete_locally(target)),
        Synchronisation::Flush { target, .. } | Synchronisation::Unlock(target) => with(window, |it| {
            it.complete_locally(target);
            it.operations.retain(|operation| target.is_some_and(|target| target != operation.target));
            if matches!(call, Synchronisation::Unlock(_)) {
                it.locks.remove(&target);
            }
        }),
        Synchronisation::Lock { target, is_exclusive } => with(window, |it| {
            is_exclusive.then(ordering::note_informative);
            it.require_fenced();
            it.locks.insert(target, is_exclusive);
        }),
        Synchronisation::Start(targets) => with(window, |it| {
            it.require_fenced();
            it.started = ranks_of(targets).into_iter().collect();
        }),
        Synchronisation::Post(origins, no_put) => {
            with(window, |it| (it.posted, it.no_put) = (ranks_of(origins), no_put.then(Site::here)));
        }
        Synchronisation::Complete => {
            let (accesses, targets) = with(window, |it| (it.end_epoch(rank), std::mem::take(&mut it.started)));
            for (&target, bytes) in targets.iter().zip(encoded_for(targets.iter().copied(), &accesses)) {
                exchanges().then(|| exchange::send_bytes(team.channel(), target, TAG, &bytes)).transpose()?;
            }
        }
        Synchronisation::Wait if exchanges() => {
            let (origins, no_put) = with(window, |it| (std::mem::take(&mut it.posted), it.no_put.take()));
            let hear = |origin| Ok(team.endpoint().block_on(team.channel().receive_bytes(Some(origin), TAG))?.0);
            judge(window, origins.into_iter().map(hear).collect::<Result<_>>()?, no_put);
        }
        Synchronisation::Wait => {}
        Synchronisation::Fence(Promises { no_precede, no_succeed, no_put, no_store }) => {
            let (accesses, promised) = with(window, |it| {
                it.look_for_dead_frames();
                it.stop_watching(rank, no_store);
                if let Some(site) = it.unfenced.take().filter(|_| no_precede) {
                    findings::note(
                        format!("{} asserts MPI_MODE_NOPRECEDE, but completes {site}", Site::here()),
                        String::new,
                    );
                }
                (it.end_epoch(rank), std::mem::replace(&mut it.no_put, no_put.then(Site::here)))
            });
            exchanges().then(|| tell_targets(window, &accesses, [no_precede, no_succeed], promised)).transpose()?;
            with(window, |it| (it.local, it.watched) = (Vec::new(), it.start_watching(window)));
        }
        Synchronisation::Free => {
            let accesses = with(window, |it| {
                it.require_fenced();
                it.look_for_dead_frames();
                let visit = |(&target, &period)| (target, Access::new(rank, Effect::Fetch, period, &[], String::new()));
                it.unordered.drain(..).chain(it.latest.iter().map(visit)).collect::<Vec<_>>()
            });
            let told = exchanges().then(|| tell_targets(window, &accesses, [false; 2], None));
            WINDOWS.lock().remove(&team.channel().id().0);
            told.transpose()?;
        }
    }
    Ok(())
}
