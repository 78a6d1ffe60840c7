//! UCC's library, its one context over the world, and the teams made in that.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::api::*;
use crate::coll::{Allgather, Blocks, Team, plain};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::p2p::{Endpoint, Task};
use crate::platform::signals;
use crate::progress::Service;
use crate::sync::ProcessLock;
use crate::{ensure, error};

/// Further communicators use Tercet's own algorithms, well before UCC runs out of numbers for teams.
const MOST_TEAMS: usize = 256;

pub struct Context {
    api: Api,
    /// Held during every call into UCC; `None` once closed.
    open: ProcessLock<Option<Handles>>,
}

struct Handles {
    library: Handle,
    context: Handle,
    /// By their communicators' ids: an order that all ranks share. UCC keeps reading the list of world ranks.
    teams: BTreeMap<u64, (Handle, Box<[u32]>)>,
    /// What `start_exchange` is given, until the context has been destroyed.
    _world: Box<Team>,
}

// SAFETY: UCC is entered by one thread at a time, under the lock.
unsafe impl Send for Handles {}

/// An allgather under way, by which UCC reaches the other ranks while it starts and ends. It must not block: a rank that
/// waits for one still has to let UCC answer those that are closing their connections.
struct Exchange {
    world: Team,
    task: Task,
}

unsafe extern "C" fn start_exchange(
    own: *mut u8, all: *mut u8, bytes: usize, world: Handle, request: *mut Handle,
) -> Status {
    // SAFETY: UCC passes the team that it was given, one block, room for all blocks, and room for a request. It keeps
    // the blocks until the exchange has ended.
    unsafe {
        let world = (*world.cast::<Team>()).clone();
        let receive = Blocks::Even { all: Buffer::of_bytes(all, bytes * world.size() as usize), count: bytes };
        let task = world.begin().start(Allgather { send: Some(Buffer::of_bytes(own, bytes)), receive });
        *request = Box::into_raw(Box::new(Exchange { world, task })).cast();
    }
    UCC_OK
}

unsafe extern "C" fn test_exchange(request: Handle) -> Status {
    // SAFETY: UCC passes a request of `start_exchange` that it has not freed.
    let Exchange { world, task } = unsafe { &*request.cast() };
    match world.endpoint().poll(|| task.outcome()) {
        Some(outcome) => outcome.into_result().map_or(UCC_ERR_NO_MESSAGE, |_| UCC_OK),
        None => {
            std::thread::yield_now();
            UCC_INPROGRESS
        }
    }
}

unsafe extern "C" fn free_exchange(request: Handle) -> Status {
    // SAFETY: as above, and for the last time.
    drop(unsafe { Box::from_raw(request.cast::<Exchange>()) });
    UCC_OK
}

impl Context {
    /// Collective over `world`.
    pub fn open(world: &Team) -> Result<Arc<Self>> {
        let started = Api::load().and_then(|api| Ok((Self::start_library(&api)?, api)));
        let [all_started] = world.endpoint().block_on(plain::min(world.begin(), [started.is_ok().into()]))?;
        let (library, api) = started?;
        ensure!(all_started == 1, Other, "TERCET_UCC is on, but another rank cannot start UCC");
        api.tell_apart(world.endpoint().node_of(world.endpoint().me()));

        let world = Box::new(world.clone());
        let oob = OutOfBand {
            allgather: Some(start_exchange),
            req_test: Some(test_exchange),
            req_free: Some(free_exchange),
            coll_info: &raw const *world as usize,
            n_oob_eps: world.size(),
            oob_ep: world.rank(),
        };
        let parameters = ContextParameters { mask: UCC_CONTEXT_PARAM_FIELD_OOB, oob, ..Default::default() };
        let (mut settings, mut context) = (null_mut(), null_mut());
        // SAFETY: the library is live, the settings are used before their release, and `world` outlives the context.
        unsafe {
            api.check("read its settings", (api.ucc_context_config_read)(library, null(), &mut settings))?;
            let status = (api.ucc_context_create)(library, &parameters, settings, &mut context);
            (api.ucc_context_config_release)(settings);
            api.check("connect the ranks", status)?;
        }
        let handles = Handles { library, context, teams: BTreeMap::new(), _world: world };
        Ok(Arc::new(Self { api, open: ProcessLock::new(Some(handles)) }))
    }

    fn start_library(api: &Api) -> Result<Handle> {
        let parameters = LibraryParameters {
            mask: UCC_LIB_PARAM_FIELD_THREAD_MODE,
            thread_mode: UCC_THREAD_SINGLE,
            ..Default::default()
        };
        let (mut settings, mut library) = (null_mut(), null_mut());
        // SAFETY: the settings are used before their release.
        signals::keeping_handlers(|| unsafe {
            api.check("read its settings", (api.ucc_lib_config_read)(null(), null(), &mut settings))?;
            let status = (api.ucc_init_version)(VERSION.0, VERSION.1, &parameters, settings, &mut library);
            (api.ucc_lib_config_release)(settings);
            api.check("start", status).map(|()| library)
        })
    }

    /// Collective over the world. Teams go first, then the context, which waits for all ranks to close their
    /// connections before it lets go of its worker.
    pub fn close(&self) -> Result<()> {
        let Some(handles) = self.open.lock().take() else { return Ok(()) };
        handles.teams.values().for_each(|&(team, _)| self.destroy(handles.context, team));
        // SAFETY: each is live, and nothing that was made from it is left.
        unsafe {
            self.api.check("end", (self.api.ucc_context_destroy)(handles.context))?;
            self.api.check("end", (self.api.ucc_finalize)(handles.library))
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    pub fn has_room(&self) -> bool {
        self.open.lock().as_ref().is_some_and(|handles| handles.teams.len() < MOST_TEAMS)
    }

    /// Collective over `team`, whose members are all of this job.
    pub fn add_team(&self, team: &Team) -> Result<()> {
        let ranks: Box<[u32]> = team.channel().addressed().iter().map(|peer| peer.0).collect();
        let parameters = TeamParameters {
            mask: UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE | UCC_TEAM_PARAM_FIELD_EP_MAP,
            ep: team.rank().into(),
            ep_range: UCC_COLLECTIVE_EP_RANGE_CONTIG,
            ep_map: RankMap {
                r#type: UCC_EP_MAP_ARRAY,
                ep_num: team.size().into(),
                array: [ranks.as_ptr() as usize, size_of::<u32>()],
            },
            ..Default::default()
        };
        let mut made = null_mut();
        // SAFETY: the context is live, and the list of ranks is kept as long as the team.
        let post = |handles: &mut Handles| unsafe {
            (self.api.ucc_team_create_post)(&mut handles.context, 1, &parameters, &mut made)
        };
        self.api.check("make a team", self.with(post)?)?;
        // SAFETY: the team is being made.
        let test = || unsafe { (self.api.ucc_team_create_test)(made) };
        self.api.check("make a team", self.wait(team.endpoint(), test)?)?;
        self.with(|handles| drop(handles.teams.insert(team.channel().id().0, (made, ranks))))
    }

    /// Does nothing if the end of the world model has come first.
    pub fn remove_team(&self, id: u64) {
        if let Some(handles) = &mut *self.open.lock()
            && let Some((team, _ranks)) = handles.teams.remove(&id)
        {
            self.destroy(handles.context, team);
        }
    }

    fn destroy(&self, context: Handle, team: Handle) {
        // SAFETY: both are live, and every collective of the team has ended, since all of them block.
        unsafe {
            while (self.api.ucc_team_destroy)(team) == UCC_INPROGRESS {
                (self.api.ucc_context_progress)(context);
            }
        }
    }

    /// Runs a collective to its end. `false` if UCC has no algorithm for it, which it finds at every rank alike.
    ///
    /// # Safety
    /// The memory that `arguments` describe must be valid.
    pub unsafe fn run(&self, team: &Team, mut arguments: Arguments) -> Result<bool> {
        let (api, id, mut request) = (&self.api, team.channel().id().0, null_mut());
        // SAFETY: the team is live, and a request, which starts with its status, until it is finalised.
        unsafe {
            match self.with(|handles| (api.ucc_collective_init)(&mut arguments, &mut request, handles.teams[&id].0))? {
                UCC_ERR_NOT_SUPPORTED | UCC_ERR_NOT_IMPLEMENTED => return Ok(false),
                status => api.check("prepare the collective", status)?,
            }
            let mut status = self.with(|_| (api.ucc_collective_post)(request))?;
            if status >= UCC_OK {
                status = self.wait(team.endpoint(), || request.read_volatile())?;
            }
            self.with(|_| (api.ucc_collective_finalize)(request))?;
            api.check("run the collective", status).map(|()| true)
        }
    }

    fn with<T>(&self, call: impl FnOnce(&mut Handles) -> T) -> Result<T> {
        self.open.lock().as_mut().map(call).ok_or_else(|| error!(Other, "UCC was ended by MPI_Finalize"))
    }

    /// Nothing wakes a rank that waits for UCC, so it polls. Tercet's own messages keep moving meanwhile.
    fn wait(&self, endpoint: &Endpoint, status: impl Fn() -> Status) -> Result<Status> {
        loop {
            let ended = || Some(self.with(|_| status())).filter(|status| !matches!(status, Ok(UCC_INPROGRESS..)));
            if let Some(status) = endpoint.poll(ended) {
                return status;
            }
            std::thread::yield_now();
        }
    }
}

/// A collective that has ended here may still owe another rank an answer, so every MPI call drives UCC.
impl Service for Context {
    fn poll(&self) -> bool {
        // SAFETY: the context is live.
        self.open.lock().iter().for_each(|handles| _ = unsafe { (self.api.ucc_context_progress)(handles.context) });
        false
    }
}
