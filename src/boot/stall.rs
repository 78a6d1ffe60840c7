//! What a thread tells mpiexec while it sleeps in an MPI call and nothing wakes it.

use super::wire::{Reader, Writer};

/// What a process has to do with a message or a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Receives,
    Sends,
    WantsLock,
    /// Waits for a step of a collective operation.
    Collective,
    /// Has a message that no receive has matched.
    Keeps,
    HoldsLock,
}

impl Role {
    const ALL: [Self; 6] =
        [Self::Receives, Self::Sends, Self::WantsLock, Self::Collective, Self::Keeps, Self::HoldsLock];
}

/// Something unfinished.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub role: Role,
    pub context: u64,
    /// The communicator, window or file that has this context, in words.
    pub object: String,
    /// A job and a rank in it; `None` for any.
    pub peer: Option<(u64, u32)>,
    pub tag: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stall {
    pub job: u64,
    pub pid: u32,
    pub thread: usize,
    /// Changes whenever anything wakes the process.
    pub bell: u32,
    /// How many of its threads could do something that matters to MPI, this one included; the most, if unknown.
    pub threads: usize,
    /// A signal handler may yet end the wait.
    pub awaits_signal: bool,
    /// Its share of the packets that are on their way between nodes, wrapping.
    pub balance: u64,
    /// The other jobs that could wake it.
    pub partners: Vec<u64>,
    pub call: String,
    /// The caller, for [`crate::platform::caller::source_line`].
    pub place: String,
    pub items: Vec<Item>,
}

impl Stall {
    pub(super) fn write<'a>(&self, out: &'a mut Writer) -> &'a mut Writer {
        out.value(self.job).value(self.pid).value(self.thread).value(self.bell).value(self.threads).value(self.balance);
        out.value(self.awaits_signal);
        out.list(&self.partners, |out, job| _ = out.value(job)).text(&self.call).text(&self.place);
        out.list(&self.items, |out, item| {
            out.value(item.role as u8).value(item.context).text(&item.object);
            out.list(item.peer.as_slice(), |out, (job, rank)| _ = out.value(job).value(rank));
            out.list(item.tag.as_slice(), |out, tag| _ = out.value(tag));
        })
    }

    pub(super) fn read(fields: &mut Reader) -> Option<Self> {
        let item = |fields: &mut Reader| {
            Some(Item {
                role: *Role::ALL.get(fields.value::<usize>()?)?,
                context: fields.value()?,
                object: fields.value()?,
                peer: fields.list(|fields| Some((fields.value()?, fields.value()?)))?.pop(),
                tag: fields.list(Reader::value)?.pop(),
            })
        };
        Some(Self {
            job: fields.value()?,
            pid: fields.value()?,
            thread: fields.value()?,
            bell: fields.value()?,
            threads: fields.value()?,
            balance: fields.value()?,
            awaits_signal: fields.value()?,
            partners: fields.list(Reader::value)?,
            call: fields.value()?,
            place: fields.value()?,
            items: fields.list(item)?,
        })
    }
}
