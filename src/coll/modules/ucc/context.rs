//! UCC's library, its one context over the world, and the teams made in that.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use tercet_sys::ucc::{ucc_status_t as Status, *};

use super::api::{self, VERSION, check};
use crate::coll::algorithms::Flat;
use crate::coll::prelude::*;
use crate::coll::schedule::{Failure, Traits};
use crate::error;
use crate::p2p::{self, ContextId, Endpoint, Task};
use crate::platform::signals;
use crate::progress::{Service, until};
use crate::sync::{Counter, ProcessLock, Shared};

/// Further communicators use Tercet's own algorithms, well before UCC runs out of numbers for teams.
const MOST_TEAMS: usize = 2 * 256;

pub struct Context {
    api: ManuallyDrop<Library>,
    pub world: ContextId,
    /// Held during every call into UCC; `None` once closed.
    open: ProcessLock<Option<Handles>>,
    /// The requests that tasks wait for.
    awaited: Counter,
}

/// A collective that has been posted.
pub struct Request(ucc_coll_req_h);

// SAFETY: as for the handles.
unsafe impl Send for Request {}
// SAFETY: as above.
unsafe impl Sync for Request {}

struct Handles {
    library: ucc_lib_h,
    /// Null until the ranks are connected.
    context: ucc_context_h,
    /// By their communicators' ids: an order that all ranks share. UCC keeps reading the list of world ranks.
    teams: BTreeMap<u64, (ucc_team_h, Box<[u32]>)>,
    /// What `start_exchange` is given, until the context has been destroyed.
    out_of_band: Box<Shared<OutOfBand>>,
}

struct OutOfBand {
    channel: Channel,
    exchanges: Counter,
}

// SAFETY: UCC is entered by one thread at a time, under the lock.
unsafe impl Send for Handles {}

/// An allgather under way, by which UCC reaches the other ranks while it starts and ends. It must not block: a rank that
/// waits for one still has to let UCC answer those that are closing their connections.
struct Exchange {
    endpoint: Shared<Endpoint>,
    task: Task,
}

unsafe extern "C" fn start_exchange(
    own: *mut c_void, all: *mut c_void, bytes: usize, out_of_band: *mut c_void, request: *mut *mut c_void,
) -> Status {
    // SAFETY: UCC passes what it was given, one block, space for all blocks, and space for a request. It keeps the
    // blocks until the exchange has ended.
    unsafe {
        let world = (*out_of_band.cast::<Shared<OutOfBand>>()).clone();
        let all = Buffer::of_bytes(all.cast(), bytes * world.channel.addressed().size() as usize);
        let call =
            Allgather { send: Some(Buffer::of_bytes(own.cast(), bytes)), receive: Blocks::Even { all, count: bytes } };
        let (endpoint, tag) = (world.channel.endpoint().clone(), world.exchanges.add(1) as i32);
        let task = endpoint.spawn(async move {
            let failure = Failure::default();
            call.run(&Schedule::new(&world.channel, None, tag, Traits::default(), Waiting::Suspends, &failure)).await?;
            failure.into_result().map(|()| p2p::Status::EMPTY)
        });
        *request = Box::into_raw(Box::new(Exchange { endpoint, task })).cast();
    }
    UCC_OK
}

unsafe extern "C" fn test_exchange(request: *mut c_void) -> Status {
    // SAFETY: UCC passes a request of `start_exchange` that it has not freed.
    let Exchange { endpoint, task } = unsafe { &*request.cast() };
    match endpoint.poll(|| task.outcome()) {
        Some(outcome) => outcome.into_result().map_or(UCC_ERR_NO_MESSAGE, |_| UCC_OK),
        None => {
            std::thread::yield_now();
            UCC_INPROGRESS
        }
    }
}

unsafe extern "C" fn free_exchange(request: *mut c_void) -> Status {
    // SAFETY: as above, and for the last time.
    drop(unsafe { Box::from_raw(request.cast::<Exchange>()) });
    UCC_OK
}

impl Context {
    pub fn open(world: &Channel) -> Result<Arc<Self>> {
        let api = api::load()?;
        let channel = Channel::open(world.endpoint(), world.id().child("ucc"), world.rank(), world.addressed().clone());
        let out_of_band = Box::new(Shared::new(OutOfBand { channel, exchanges: Counter::default() }));
        let handles =
            Handles { library: Self::start_library(&api)?, context: null_mut(), teams: BTreeMap::new(), out_of_band };
        Ok(Arc::new(Self {
            api,
            world: world.id(),
            open: ProcessLock::new(Some(handles)),
            awaited: Counter::default(),
        }))
    }

    /// Collective over the world. The lock is not held, since the exchanges make progress.
    pub fn connect(&self) -> Result<()> {
        let (library, oob) = self.with(|Handles { library, out_of_band, .. }| {
            let oob = ucc_oob_coll_t {
                allgather: Some(start_exchange),
                req_test: Some(test_exchange),
                req_free: Some(free_exchange),
                n_oob_eps: out_of_band.channel.addressed().size(),
                oob_ep: out_of_band.channel.rank(),
                coll_info: (&raw mut **out_of_band).cast(),
            };
            (*library, oob)
        })?;
        let parameters = ucc_context_params_t { mask: UCC_CONTEXT_PARAM_FIELD_OOB.into(), oob, ..Default::default() };
        let (api, mut settings, mut context) = (&self.api, null_mut(), null_mut());
        // SAFETY: the library is live, and the settings are used before their release.
        unsafe {
            check(api, "read its settings", api.ucc_context_config_read(library, null(), &mut settings))?;
            let status = api.ucc_context_create(library, &parameters, settings, &mut context);
            api.ucc_context_config_release(settings);
            check(api, "connect the ranks", status)?;
        }
        self.with(|handles| handles.context = context)
    }

    fn start_library(api: &Library) -> Result<ucc_lib_h> {
        let parameters = ucc_lib_params_t {
            mask: UCC_LIB_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCC_THREAD_SINGLE,
            ..Default::default()
        };
        let (mut settings, mut library) = (null_mut(), null_mut());
        // SAFETY: the settings are used before their release.
        signals::keeping_handlers(|| unsafe {
            check(api, "read its settings", api.ucc_lib_config_read(null(), null(), &mut settings))?;
            let status = api.ucc_init_version(VERSION.0, VERSION.1, &parameters, settings, &mut library);
            api.ucc_lib_config_release(settings);
            check(api, "start", status).map(|()| library)
        })
    }

    /// Collective over the world. Teams go first, then the context, which waits for all ranks to close their
    /// connections before it lets go of its worker.
    pub fn close(&self) -> Result<()> {
        let Some(handles) = self.open.lock().take() else { return Ok(()) };
        handles.teams.values().for_each(|&(team, _)| self.destroy(handles.context, team));
        // SAFETY: each is live, and nothing that was made from it is left.
        unsafe {
            if !handles.context.is_null() {
                check(&self.api, "end", self.api.ucc_context_destroy(handles.context))?;
            }
            check(&self.api, "end", self.api.ucc_finalize(handles.library))
        }
    }

    pub fn is_connected(&self) -> bool {
        self.with(|handles| !handles.context.is_null()).unwrap_or(false)
    }

    pub fn can_add_team(&self) -> bool {
        self.is_connected() && self.with(|handles| handles.teams.len() < MOST_TEAMS).unwrap_or(false)
    }

    /// Collective over `team`, whose members are all of this job.
    pub fn add_team(&self, team: &Channel, id: ContextId) -> Result<()> {
        let mut ranks: Box<[u32]> = team.addressed().iter().map(|peer| peer.0).collect();
        let mut ep_map = ucc_ep_map_t { type_: UCC_EP_MAP_ARRAY, ep_num: ranks.len() as u64, ..Default::default() };
        ep_map.__bindgen_anon_1.array =
            ucc_ep_map_array { map: ranks.as_mut_ptr().cast(), elem_size: size_of::<u32>() };
        let mask = (UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE | UCC_TEAM_PARAM_FIELD_EP_MAP).into();
        let (ep, ep_range) = (team.rank().into(), UCC_COLLECTIVE_EP_RANGE_CONTIG);
        let parameters = ucc_team_params_t { mask, ep, ep_range, ep_map, ..Default::default() };
        let mut made = null_mut();
        // SAFETY: the context is live, and the list of ranks is kept as long as the team.
        let post = |handles: &mut Handles| unsafe {
            self.api.ucc_team_create_post(&mut handles.context, 1, &parameters, &mut made)
        };
        check(&self.api, "make a team", self.with(post)?)?;
        // SAFETY: the team is being made.
        let test = || unsafe { self.api.ucc_team_create_test(made) };
        check(&self.api, "make a team", self.wait(team.endpoint(), test)?)?;
        self.with(|handles| drop(handles.teams.insert(id.0, (made, ranks))))
    }

    /// Does nothing if the end of the world model has come first.
    pub fn remove_team(&self, id: u64) {
        if let Some(handles) = &mut *self.open.lock()
            && let Some((team, _ranks)) = handles.teams.remove(&id)
        {
            self.destroy(handles.context, team);
        }
    }

    fn destroy(&self, context: ucc_context_h, team: ucc_team_h) {
        // SAFETY: both are live, and every collective of the team has ended, since each keeps its team.
        unsafe {
            while self.api.ucc_team_destroy(team) == UCC_INPROGRESS {
                self.api.ucc_context_progress(context);
            }
        }
    }

    /// Posts a collective. `None` if UCC has no algorithm for it, which it finds at every rank alike.
    ///
    /// # Safety
    /// The memory that `arguments` describe must be valid until the request is finished.
    pub unsafe fn start(&self, team: ContextId, mut arguments: ucc_coll_args_t) -> Result<Option<Request>> {
        let (api, mut request) = (&self.api, null_mut());
        // SAFETY: the team is live, and a request until it is finalised.
        self.with(|handles| unsafe {
            match api.ucc_collective_init(&mut arguments, &mut request, handles.teams[&team.0].0) {
                UCC_ERR_NOT_SUPPORTED | UCC_ERR_NOT_IMPLEMENTED => return Ok(None),
                status => check(api, "prepare the collective", status)?,
            }
            let posted = check(api, "run the collective", api.ucc_collective_post(request).min(UCC_OK));
            posted.inspect_err(|_| _ = api.ucc_collective_finalize(request)).map(|()| Some(Request(request)))
        })?
    }

    pub async fn finish(&self, sched: &Schedule<'_>, request: Request) -> Result<()> {
        let request = &request;
        // SAFETY: the request is live until it is finalised.
        let status = || unsafe { (&raw const (*request.0).status).read_volatile() };
        let status = if sched.waiting == Waiting::Blocks {
            self.wait(sched.channel.endpoint(), status)
        } else {
            self.awaited.add(1);
            (until(|| self.outcome(status)).await, self.awaited.subtract(1)).0
        }?;
        // SAFETY: as above.
        self.with(|_| unsafe { self.api.ucc_collective_finalize(request.0) })?;
        check(&self.api, "run the collective", status)
    }

    fn outcome(&self, status: impl Fn() -> Status) -> Option<Result<Status>> {
        Some(self.with(|_| status())).filter(|status| !matches!(status, Ok(UCC_INPROGRESS..)))
    }

    fn with<T>(&self, call: impl FnOnce(&mut Handles) -> T) -> Result<T> {
        self.open.lock().as_mut().map(call).ok_or_else(|| error!(Other, "UCC was ended by MPI_Finalize"))
    }

    /// Nothing wakes a rank that waits for UCC, so it polls. Tercet's own messages keep moving meanwhile.
    fn wait(&self, endpoint: &Endpoint, status: impl Fn() -> Status) -> Result<Status> {
        loop {
            if let Some(status) = endpoint.poll(|| self.outcome(&status)) {
                return status;
            }
            std::thread::yield_now();
        }
    }
}

/// A collective that has ended here may still owe another rank an answer, so every MPI call drives UCC.
impl Service for Context {
    fn poll(&self) -> bool {
        if let Some(handles) = self.open.lock().as_ref().filter(|handles| !handles.context.is_null()) {
            // SAFETY: the context is live.
            unsafe { self.api.ucc_context_progress(handles.context) };
        }
        // Nothing wakes a rank for UCC, so it must not fall asleep while a task waits for that.
        (self.awaited.get() > 0).then(std::thread::yield_now).is_some()
    }
}
