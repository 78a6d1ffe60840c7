//! MPI-IO: open files, their views and pointers. `docs/io.md` describes the behaviour.

mod access;
mod atomic;
mod background;
mod coverage;
mod driver;
mod group;
mod independent;
mod options;
mod plan;
mod representation;
mod shared_word;
mod staging;
mod together;
mod two_phase;
mod view;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use atomic::Exclusion;
use background::Background;
use driver::Storage;
use once_cell::sync::OnceCell;
pub use options::{Direction, Flag, Mode, Start, path_of};
use options::{Hints, Split};
pub use representation::{Conversion, Registered, Representation, Representations};
use rustc_hash::FxHashSet;
use shared_word::SharedWord;
use together::{Queue, Ticket, agree, of_first_rank};
pub use view::View;

use crate::coll::{Team, plain};
use crate::datatype::Datatype;
use crate::ensure;
use crate::error::Result;
use crate::group::Rank;
use crate::object::{ErrorHandler, Handle, Info};
use crate::p2p::Status;
use crate::platform::disk_file;
use crate::rma::Host;
use crate::sync::{Lock, Shared};

pub struct File {
    pub error_handler: Lock<ErrorHandler>,
    pub session: Option<Handle>,
    name: PathBuf,
    mode: Mode,
    /// Started by the first long nonblocking access.
    background: OnceCell<Background>,
    storage: Arc<Storage>,
    aggregator_order: OnceLock<Vec<Rank>>,
    team: Team,
    queue: Shared<Queue>,
    shared_pointer: SharedWord,
    /// Set when atomic mode is first asked for, unless nobody can write.
    exclusion: OnceLock<Exclusion>,
    state: Lock<State>,
}

struct State {
    view: Shared<View>,
    /// This process's own pointer.
    position: usize,
    atomic: bool,
    hints: Hints,
    split: Option<(Split, Status)>,
    closed: bool,
}

/// What a seek's offset is added to.
#[derive(Clone, Copy, Debug)]
pub enum Whence {
    Start,
    Current,
    End,
}

/// The arguments of MPI_File_set_view. Without a displacement, the view starts at the shared pointer.
pub struct NewView {
    pub displacement: Option<usize>,
    pub etype: Datatype,
    pub filetype: Datatype,
    pub representation: Representation,
}

impl File {
    /// Collective over `team`, which must be the file's own. A process whose arguments are wrong still takes part.
    pub async fn open(team: Team, host: &Shared<Host>, arguments: Result<(&Path, Mode, Info)>) -> Result<Self> {
        let (path, mode, info) = agree(&team, arguments).await?;
        let bits = i64::from(mode.0);
        let [highest, negated_lowest] = plain::max(team.begin(), [bits, -bits]).await?;
        ensure!(highest == -negated_lowest, NotSame, "amode differs between the processes");

        let is_private = mode.has(Flag::UniqueOpen) && team.endpoint().peers().holds(team.channel().addressed());
        let shares_writes = !mode.has(Flag::ReadOnly) && !is_private;
        let open = |first| Storage::open(path, mode, &info, first, shares_writes);
        let created = agree(&team, (team.rank() == 0).then(|| open(true)).transpose()).await?;
        let opened = created.map_or_else(|| open(false), Ok);
        let opened = opened.and_then(|file| Ok((if mode.has(Flag::Append) { file.size()? } else { 0 }, file)));
        let (position, storage) = agree(&team, opened).await?;
        let shared_pointer = SharedWord::new(&team, host, team.channel().id().0, position).await?;

        let striping = if team.rank() == 0 { storage.driver.striping(&storage.disk) } else { None };
        let count_nodes = || {
            let node_of = |peer| team.endpoint().peers().address_of(peer).node;
            team.channel().addressed().iter().map(node_of).collect::<FxHashSet<_>>().len()
        };
        let nodes = if team.rank() == 0 { count_nodes() } else { 0 };
        let (striping, nodes) = of_first_rank(&team, (striping, nodes)).await?;
        let hints = Hints::new(team.size() as usize, nodes, striping, &info);
        let state = State { view: Shared::default(), position, atomic: false, hints, split: None, closed: false };
        Ok(Self {
            error_handler: Lock::default(),
            session: None,
            name: path.into(),
            mode,
            background: OnceCell::new(),
            storage: Arc::new(storage),
            aggregator_order: OnceLock::new(),
            team,
            queue: Shared::default(),
            shared_pointer,
            exclusion: OnceLock::new(),
            state: Lock::new(state),
        })
    }

    /// Whether the progress thread may carry out an access, which it may not if the program converts the data.
    pub fn overlaps(&self) -> bool {
        !matches!(self.state.lock().view.representation, Representation::Registered(_))
    }

    /// Lets the nonblocking accesses end, of which the program may have freed the requests.
    fn settle(&self) {
        self.background.get().inspect(|thread| thread.wait_until_idle());
    }

    /// Runs a collective call after those that were started before it.
    async fn in_turn<T>(&self, call: impl Future<Output = T>) -> T {
        Ticket::take(&self.queue).run(&self.team, call).await
    }

    /// Collective: rank 0 does `work` once all have arrived, and all leave after it.
    async fn at_first_rank(&self, checks: Result<()>, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.settle();
        self.in_turn(async {
            agree(&self.team, checks).await?;
            agree(&self.team, if self.team.rank() == 0 { work() } else { Ok(()) }).await
        })
        .await
    }

    /// Collective. The descriptor goes with the last reference.
    pub async fn close(&self) -> Result<()> {
        self.state.lock().closed = true;
        if !self.mode.has(Flag::DeleteOnClose) {
            return self.flush().await;
        }
        self.at_first_rank(Ok(()), || disk_file::delete(self.storage.disk.path())).await
    }

    /// Collective.
    pub async fn sync(&self) -> Result<()> {
        self.flush().await?;
        self.in_turn(async { agree(&self.team, self.storage.driver.refresh(&self.storage.disk)).await }).await
    }

    async fn flush(&self) -> Result<()> {
        self.settle();
        self.in_turn(async { agree(&self.team, self.storage.disk.flush()).await }).await
    }

    pub fn team(&self) -> &Team {
        &self.team
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    fn require_writable(&self) -> Result<()> {
        ensure!(!self.mode.has(Flag::ReadOnly), ReadOnly, "{self} is open for reading only");
        Ok(())
    }

    fn require_random_access(&self) -> Result<()> {
        ensure!(!self.mode.has(Flag::Sequential), UnsupportedOperation, "{self} is open with MPI_MODE_SEQUENTIAL");
        Ok(())
    }

    pub fn size(&self) -> Result<usize> {
        self.storage.size()
    }

    /// Collective.
    pub async fn resize(&self, size: Result<usize>) -> Result<()> {
        self.change_size(size, Storage::resize).await
    }

    /// Collective.
    pub async fn preallocate(&self, size: Result<usize>) -> Result<()> {
        self.change_size(size, Storage::allocate).await
    }

    async fn change_size(&self, size: Result<usize>, change: fn(&Storage, usize) -> Result<()>) -> Result<()> {
        let checks = self.require_writable().and(self.require_random_access()).and(size.clone().map(drop));
        self.at_first_rank(checks, || change(&self.storage, size?)).await
    }

    pub fn set_hints(&self, info: &Info) {
        self.state.lock().hints.update(info, self.team.size() as usize);
    }

    pub fn hints(&self) -> Info {
        let mut info = Info::default();
        info.set("filename", self.name.to_string_lossy());
        self.state.lock().hints.report(&mut info);
        info
    }

    pub fn is_atomic(&self) -> bool {
        self.state.lock().atomic
    }

    /// Collective.
    pub async fn set_atomic(&self, host: &Shared<Host>, atomic: bool) -> Result<()> {
        self.settle();
        self.in_turn(async {
            let on = i64::from(atomic);
            let [any_on, any_off] = plain::max(self.team.begin(), [on, 1 - on]).await?;
            ensure!(any_on != any_off, NotSame, "flag differs between the processes");
            if atomic && self.exclusion.get().is_none() && !self.mode.has(Flag::ReadOnly) {
                _ = self.exclusion.set(Exclusion::choose(&self.team, host, &self.storage.disk).await?);
            }
            self.state.lock().atomic = atomic;
            Ok(())
        })
        .await
    }

    pub fn view(&self) -> Shared<View> {
        self.state.lock().view.clone()
    }

    /// Collective. Both pointers go back to the start.
    pub async fn set_view(&self, new: Result<NewView>) -> Result<()> {
        let checked = new.and_then(|NewView { displacement, etype, filetype, representation }| {
            let allowed = displacement.is_some() || self.mode.has(Flag::Sequential);
            ensure!(allowed, Arg, "disp is MPI_DISPLACEMENT_CURRENT, but {self} is not open with MPI_MODE_SEQUENTIAL");
            Ok((displacement, View::new(etype, filetype, representation, !self.mode.has(Flag::ReadOnly))?))
        });
        let (displacement, mut view) = self.in_turn(agree(&self.team, checked)).await?;
        let current = || self.view().file_offset(self.shared_pointer.get()?);
        let placed = displacement.map_or_else(current, Ok).map(|displacement| view.displacement = displacement);
        self.at_first_rank(placed, || self.shared_pointer.swap(0).map(drop)).await?;
        let mut state = self.state.lock();
        (state.view, state.position) = (Shared::new(view), 0);
        Ok(())
    }

    fn sought(&self, current: usize, offset: i64, whence: Whence) -> Result<usize> {
        self.require_random_access()?;
        let view = self.view();
        match whence {
            Whence::Start => view.moved(0, offset),
            Whence::Current => view.moved(current, offset),
            Whence::End => view.moved(view.end(self.size()?), offset),
        }
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let current = self.state.lock().position;
        self.state.lock().position = self.sought(current, offset, whence)?;
        Ok(())
    }

    /// Collective.
    pub async fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        let seek = || self.shared_pointer.swap(self.sought(self.shared_pointer.get()?, offset, whence)?).map(drop);
        self.at_first_rank(Ok(()), seek).await
    }

    /// In etypes.
    pub fn position(&self) -> Result<usize> {
        self.require_random_access()?;
        let state = self.state.lock();
        Ok(state.view.in_etypes(state.position))
    }

    /// In etypes.
    pub fn shared_position(&self) -> Result<usize> {
        Ok(self.view().in_etypes(self.shared_pointer.get()?))
    }

    /// Where in the file the etype at `offset` of the view starts.
    pub fn byte_offset(&self, offset: i64) -> Result<usize> {
        let view = self.view();
        view.file_offset(view.moved(0, offset)?)
    }
}

impl fmt::Display for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "file {:?}", self.name)
    }
}

/// A file that the program left open. No call is left to return a failure from, so it is printed.
impl Drop for File {
    fn drop(&mut self) {
        if self.state.get_mut().closed {
            return;
        }
        self.settle();
        let outcome = match self.mode.has(Flag::DeleteOnClose) {
            true if self.team.rank() == 0 => disk_file::delete(self.storage.disk.path()),
            true => Ok(()),
            false => self.storage.disk.flush(),
        };
        if let Err(error) = outcome {
            eprintln!("tercet: closing a file that was left open: {error}");
        }
    }
}

#[cfg(test)]
mod tests;
