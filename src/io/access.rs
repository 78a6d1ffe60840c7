//! Reading and writing: where an access starts, and which way it takes to the file.

use super::independent::{self, zeroed};
use super::options::{Direction, Split, Start};
use super::together::{Ticket, agree};
use super::two_phase::{Exchange, Plan};
use super::view::Region;
use super::{File, Flag, View};
use crate::coll::plain;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::p2p::Status;
use crate::sync::Shared;
use crate::{ensure, error};

/// An access whose arguments are checked.
struct Access {
    direction: Direction,
    view: Shared<View>,
    data: Buffer,
    /// The data as the file has it, if that differs.
    converted: Option<Vec<u8>>,
    /// Its size in the file.
    bytes: usize,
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

    fn region(&self, position: usize) -> Result<Region> {
        let region = self.view.region(position, self.bytes)?;
        let fits = self.direction == Direction::Read || region.packed.len() == self.bytes;
        ensure!(fits, Io, "the view's filetype is empty, so {} bytes cannot be written", self.bytes);
        Ok(region)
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
        Ok(Access { direction, view, data, converted, bytes })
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

    fn move_alone(&self, direction: Direction, region: &Region, data: &Buffer) -> Result<usize> {
        let transfer = || independent::transfer(&self.storage, direction, region, data);
        let exclusion = self.exclusion.get().filter(|_| self.is_atomic() && !region.packed.is_empty());
        let Some(exclusion) = exclusion else { return transfer() };
        let outline = region.outline();
        exclusion.run(&self.storage.disk, outline.start..outline.end, direction == Direction::Write, transfer)
    }

    pub fn access(&self, direction: Direction, start: Start, data: Buffer) -> Result<Status> {
        let mut access = self.prepare(direction, start, data)?;
        let region = access.region(self.claim(start, &access.view, access.bytes)?)?;
        let moved = self.move_alone(direction, &region, &access.file_side())?;
        access.finish(moved)
    }

    /// The process's own pointer moves at this call. An access that fails on one process fails on all.
    pub fn access_together(
        file: &Shared<Self>, direction: Direction, start: Start, data: Result<Buffer>,
    ) -> impl Future<Output = Result<Status>> + Send + use<> {
        let placed = data.and_then(|data| file.prepare(direction, start, data)).and_then(|access| match start {
            Start::SharedPointer => Ok((None, access)),
            _ => Ok((Some(file.claim(start, &access.view, access.bytes)?), access)),
        });
        let (file, ticket) = (file.clone(), Ticket::take(&file.queue));
        async move {
            let steps = async {
                let (position, mut access) = agree(&file.team, placed).await?;
                let moved = match position {
                    Some(position) => file.move_together(&mut access, position).await,
                    None => file.move_in_rank_order(&mut access).await,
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
        claimed?;
        self.move_alone(access.direction, &access.region(first + before)?, &access.file_side())
    }

    async fn move_together(&self, access: &mut Access, position: usize) -> Result<usize> {
        let (direction, data) = (access.direction, access.file_side());
        let limit = if direction == Direction::Read && self.team.rank() == 0 { self.size() } else { Ok(usize::MAX) };
        let (region, limit) = agree(&self.team, limit.and_then(|limit| Ok((access.region(position)?, limit)))).await?;
        let hints = self.state.lock().hints;
        let all = plain::allgather_encoded(self.team.begin(), (region.outline(), hints, limit)).await?;
        let (_, hints, limit) = all[0];
        match Plan::new(all.iter().map(|each| each.0), hints, limit).filter(|_| !self.is_atomic()) {
            None => self.move_alone(direction, &region, &data),
            Some(plan) => {
                let exchange =
                    Exchange { plan, team: &self.team, disk: &self.storage.disk, region: &region, data: &data };
                if direction == Direction::Read { exchange.read().await } else { exchange.write().await }
            }
        }
    }

    /// Does the whole access, and keeps its status for [`File::end_split`].
    pub fn begin_split(file: &Shared<Self>, direction: Direction, start: Start, data: Result<Buffer>) -> Result<()> {
        ensure!(file.state.lock().split.is_none(), Io, "{} has a split collective call under way already", **file);
        let status = file.team.endpoint().block_on(Self::access_together(file, direction, start, data))?;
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
