//! Reading and writing: where an access starts, and which way it takes to the file.

use super::background::{Background, Pending};
use super::independent;
use super::options::{Direction, Split, Start};
use super::plan::{self, Plan, Totals};
use super::staging::zeroed;
use super::together::{Ticket, agree, agree_on_any, of_first_rank};
use super::two_phase::Exchange;
use super::view::Region;
use super::{File, Flag, View};
use crate::coll::plain;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::Status;
use crate::progress::until;
use crate::sync::Shared;
use crate::{ensure, error};

/// A separate run takes about as long as so many more bytes.
const BYTES_PER_RUN: usize = 256;

/// An access whose arguments are checked.
struct Access {
    /// Set once it is under way on the file's thread. First, so that it ends before the converted data goes.
    pending: Option<Pending>,
    /// Empty until its place is known.
    region: Region,
    direction: Direction,
    view: Shared<View>,
    data: Buffer,
    /// The data as the file has it, if that differs.
    converted: Option<Vec<u8>>,
    /// Its size in the file.
    bytes: usize,
    /// Other processes access the file in the same call.
    is_contended: bool,
}

impl Access {
    /// The bytes that go to the file or come from it; good for as long as the access.
    fn file_side(&mut self) -> Buffer {
        match &mut self.converted {
            // SAFETY: the vector stays as it is until the access is finished.
            Some(converted) => unsafe { Buffer::of_bytes(converted.as_mut_ptr(), converted.len()) },
            None => self.data.clone(),
        }
    }

    fn place(&mut self, position: usize) -> Result<()> {
        self.region = self.view.region(position, self.bytes)?;
        let fits = self.direction == Direction::Read || self.region.packed.len() == self.bytes;
        ensure!(fits, Io, "the view's filetype is empty, so {} bytes cannot be written", self.bytes);
        Ok(())
    }

    fn finish(self, moved: usize) -> Result<Status> {
        Ok(Status::of_bytes(match (self.converted, self.direction) {
            (None, _) => moved,
            (Some(_), Direction::Write) => self.data.bytes(),
            (Some(mut converted), Direction::Read) => {
                self.view.representation.decode(&mut converted[..moved], &self.data)?
            }
        }))
    }
}

impl File {
    fn prepare(&self, direction: Direction, start: Start, data: Buffer) -> Result<Access> {
        match direction {
            Direction::Read => ensure!(!self.mode.has(Flag::WriteOnly), Access, "{self} is open for writing only"),
            Direction::Write => self.require_writable()?,
        }
        if !matches!(start, Start::SharedPointer) {
            self.require_random_access()?;
        }
        let view = self.view();
        let bytes = view.bytes_in_file(data.count(), data.datatype())?;
        let mut converted = view.representation.converts().then(|| zeroed(bytes)).transpose()?;
        if let (Some(converted), Direction::Write) = (&mut converted, direction) {
            view.representation.encode(&data, converted)?;
        }
        Ok(Access {
            pending: None,
            region: Region::default(),
            direction,
            view,
            data,
            converted,
            bytes,
            is_contended: false,
        })
    }

    /// Moves the pointer past the access, and returns the position where the access starts.
    fn claim(&self, start: Start, view: &View, bytes: usize) -> Result<usize> {
        match start {
            Start::Offset(offset) => view.moved(0, offset),
            Start::OwnPointer => {
                let mut state = self.state.lock();
                let position = state.position;
                state.position = position.saturating_add(bytes);
                Ok(position)
            }
            Start::SharedPointer => self.shared_pointer.advance(bytes),
        }
    }

    fn prepare_in_place(&self, direction: Direction, start: Start, data: Buffer) -> Result<Access> {
        let mut access = self.prepare(direction, start, data)?;
        access.place(self.claim(start, &access.view, access.bytes)?).map(|()| access)
    }

    fn move_alone(&self, access: &mut Access) -> Result<usize> {
        let (data, direction, region) = (access.file_side(), access.direction, &access.region);
        let transfer = || independent::transfer(&self.storage, direction, region, &data, access.is_contended);
        let exclusion = self.exclusion.get().filter(|_| self.is_atomic() && !region.packed.is_empty());
        let Some(exclusion) = exclusion else { return transfer() };
        let outline = region.outline();
        exclusion.run(
            &self.team,
            &self.storage.disk,
            outline.start..outline.end,
            direction == Direction::Write,
            transfer,
        )
    }

    /// Hands a long access to the file's thread, if one can be started. In atomic mode accesses keep their order.
    fn hand_over(&self, access: &mut Access) {
        let Region { layout, packed } = &access.region;
        let runs = packed.len() / (layout.size() / layout.run_count().max(1)).max(1);
        let effort = packed.len().saturating_add(runs.saturating_mul(BYTES_PER_RUN));
        if effort < self.storage.driver.long_access() || self.is_atomic() {
            return;
        }
        let start = || Background::start(self.storage.clone(), self.team.endpoint().transports().control().clone());
        let submit = |thread: &Background| thread.submit(access.direction, access.region.clone(), access.file_side());
        access.pending = self.background.get_or_try_init(start).ok().map(submit);
    }

    async fn finish_alone(&self, access: &mut Access) -> Result<usize> {
        match access.pending.take() {
            Some(pending) => until(move || pending.outcome()).await,
            None => self.move_alone(access),
        }
    }

    pub fn access(&self, direction: Direction, start: Start, data: Buffer) -> Result<Status> {
        let mut access = self.prepare_in_place(direction, start, data)?;
        let moved = self.move_alone(&mut access)?;
        access.finish(moved)
    }

    /// Wrong arguments fail at once, and the pointer moves at this call.
    pub fn start_access(
        file: &Shared<Self>, direction: Direction, start: Start, data: Buffer,
    ) -> Result<impl Future<Output = Result<Status>> + Send + use<>> {
        let (mut access, file) = (file.prepare_in_place(direction, start, data)?, file.clone());
        file.hand_over(&mut access);
        Ok(async move { file.finish_alone(&mut access).await.and_then(|moved| access.finish(moved)) })
    }

    /// The process's own pointer moves at this call. An access that fails on one process fails on all.
    /// If it `overlaps`, a process that would gain nothing by aggregators starts without waiting for the others.
    pub fn access_together(
        file: &Shared<Self>, direction: Direction, start: Start, data: Result<Buffer>, overlaps: bool,
    ) -> impl Future<Output = Result<Status>> + Send + use<> {
        let is_ordered = matches!(start, Start::SharedPointer);
        let prepare = if is_ordered { Self::prepare } else { Self::prepare_in_place };
        let mut prepared = data.and_then(|data| prepare(file, direction, start, data));
        let hints = file.state.lock().hints;
        let may_gain = |access: &Access| plan::may_gain(&access.region.outline(), &hints, direction);
        let may_gain = !file.is_atomic() && prepared.as_ref().is_ok_and(may_gain);
        // A conversion that fails on another process must leave the file as it was.
        if let Ok(access @ Access { converted: None, .. }) = &mut prepared
            && overlaps
            && !may_gain
        {
            file.hand_over(access);
        }
        let (file, ticket) = (file.clone(), Ticket::take(&file.queue));
        async move {
            let steps = async {
                let (mut access, any_may_gain) = agree_on_any(&file.team, prepared, may_gain).await?;
                access.is_contended = file.team.size() > 1;
                let moved = match (is_ordered, any_may_gain) {
                    (true, _) => file.move_in_rank_order(&mut access).await,
                    (_, true) => file.move_together(&mut access).await,
                    (_, false) => file.finish_alone(&mut access).await,
                };
                Ok((agree(&file.team, moved).await?, access))
            };
            let finished: Result<_> = ticket.run(&file.team, steps).await;
            finished.and_then(|(moved, access)| access.finish(moved))
        }
    }

    async fn move_in_rank_order(&self, access: &mut Access) -> Result<usize> {
        let before = plain::exclusive_sum(self.team.begin(), access.bytes as i64).await? as usize;
        let last = self.team.size() - 1;
        let claimed = if self.team.rank() == last { self.shared_pointer.advance(before + access.bytes) } else { Ok(0) };
        let first = plain::broadcast(self.team.begin(), *claimed.as_ref().unwrap_or(&0), last).await?;
        claimed.and_then(|_| access.place(first + before))?;
        self.move_alone(access)
    }

    /// Collective at the first call.
    async fn aggregator_order(&self) -> Result<&[Rank]> {
        if let Some(order) = self.aggregator_order.get() {
            return Ok(order);
        }
        let (members, peers) = (self.team.channel().addressed(), self.team.endpoint().peers());
        let first_on_node = members.iter().position(|peer| peers.is_local(peer)).unwrap_or_default();
        let nodes = plain::allgather(self.team.begin(), first_on_node as Rank).await?;
        Ok(self.aggregator_order.get_or_init(|| plan::aggregator_order(&nodes)))
    }

    async fn move_together(&self, access: &mut Access) -> Result<usize> {
        let (team, direction, data) = (&self.team, access.direction, access.file_side());
        let region = if access.pending.is_some() { Region::default() } else { access.region.clone() };
        let totals = Totals::of(team, region.outline()).await?;
        let own_hints = self.state.lock().hints;
        let hints = of_first_rank(team, own_hints).await?;
        let Some(mut span) = totals.worth_aggregating(&hints, direction) else {
            return self.finish_alone(access).await;
        };
        if direction == Direction::Read {
            let size = agree(team, if team.rank() == 0 { self.size() } else { Ok(0) }).await?;
            span.end = span.end.min(plain::broadcast(team.begin(), size, 0).await?);
        }
        let aggregators = &self.aggregator_order().await?[..hints.aggregators];
        let plan = Plan { span, window: hints.buffer_size, aggregators, ranks: team.size() as usize };
        let exchange = Exchange { plan, team, storage: &self.storage, region: &region, data: &data };
        let moved = exchange.run(direction).await;
        if access.pending.is_some() { moved.and(self.finish_alone(access).await) } else { moved }
    }

    /// Does the whole access, and keeps its status for [`File::end_split`].
    pub fn begin_split(file: &Shared<Self>, direction: Direction, start: Start, data: Result<Buffer>) -> Result<()> {
        ensure!(file.state.lock().split.is_none(), Io, "{} has a split collective call under way already", **file);
        let status = file.team.endpoint().block_on(Self::access_together(file, direction, start, data, false))?;
        file.state.lock().split = Some((Split(direction, std::mem::discriminant(&start)), status));
        Ok(())
    }

    /// Only the kind of `start` matters.
    pub fn end_split(&self, direction: Direction, start: Start) -> Result<Status> {
        let ending = Split(direction, std::mem::discriminant(&start));
        let begun = self.state.lock().split.take_if(|(begun, _)| *begun == ending);
        begun.map(|(_, status)| status).ok_or_else(|| error!(Io, "{self} has no such split collective call under way"))
    }
}
