//! The matching state of each communicator, found by an id that its members work out without talking.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::descriptor::Receive;
use super::health::{GRACE, Health};
use super::message::Message;
use super::packet::Lane;
use super::pairing::Pairing;
use super::queue::{Pattern, Queue};
use crate::platform::clock;
use crate::sync::{Lock, Shared};

/// A 64-bit hash of how a communicator came about. Numbers of different widths may hash alike, so an origin that is
/// not counted with the others starts with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl ContextId {
    pub fn of(origin: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(origin))
    }

    pub fn child(self, origin: impl Hash) -> Self {
        Self::of((self.0, origin))
    }
}

#[derive(Default)]
pub(super) struct Queues {
    pub posted: Queue<Shared<Receive>>,
    pub unexpected: Queue<Message>,
}

impl Queues {
    /// The oldest that accepts `message`.
    #[inline(always)]
    pub fn take_receive(&mut self, message: Pattern) -> Option<Shared<Receive>> {
        self.posted.take_receive_if(message, |_| true)
    }
}

#[derive(Default)]
pub(super) struct Matching {
    lanes: [Queues; 2],
    channels: u32,
    /// It has left the directory, where a later message with its id makes a new one.
    pub is_retired: bool,
    /// It may be opened again, so closing it drops no message.
    pub is_lasting: bool,
    /// By direction, peer and tag.
    pub partitioned: FxHashMap<(bool, u32, i32), Pairing>,
    /// That of the channel that was opened last.
    pub health: Option<Shared<Health>>,
    /// A troubled team's context stays until then after it is closed, so that late messages are dropped too.
    lingers_until: Option<Duration>,
}

impl Matching {
    #[inline(always)]
    pub fn lane(&mut self, lane: Lane) -> &mut Queues {
        &mut self.lanes[lane as usize]
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.channels > 0
    }
}

/// On lines of its own, since threads that use different communicators write to theirs all the time.
#[repr(align(64))]
pub(super) struct Context {
    pub id: u64,
    pub matching: Lock<Matching>,
}

/// Every context that is open, or has receives pending, or has messages that came before it was opened.
#[derive(Default)]
pub(super) struct Contexts(Lock<Directory>);

#[derive(Default)]
struct Directory {
    by_id: FxHashMap<u64, Shared<Context>>,
    /// The one that was retired last. Its queues have their space already, for programs that make a communicator or a
    /// window for each step.
    retired: Option<Shared<Context>>,
}

impl Context {
    #[inline(always)]
    fn reusing(id: u64, mut retired: Option<Shared<Self>>) -> Shared<Self> {
        let Some(context) = retired.as_mut().and_then(Shared::get_mut) else {
            return Shared::new_with(|| Self { id, matching: Lock::default() });
        };
        let Matching { lanes: _, channels: _, health: _, is_retired, is_lasting, partitioned, lingers_until } =
            context.matching.get_mut();
        (context.id, *is_retired, *is_lasting, *lingers_until) = (id, false, false, None);
        partitioned.clear();
        retired.expect("it was just changed")
    }
}

impl Contexts {
    /// The directory stays locked during `visit`, so that the context cannot be retired before.
    #[inline(always)]
    fn entry(&self, id: u64, visit: impl FnOnce(&Context)) -> Shared<Context> {
        let Directory { by_id, retired } = &mut *self.0.lock();
        let context = by_id.entry(id).or_insert_with(|| Context::reusing(id, retired.take()));
        visit(context);
        context.clone()
    }

    pub fn find(&self, id: u64) -> Shared<Context> {
        self.entry(id, |_| ())
    }

    /// Visits a context that need not be open.
    pub fn with<T>(&self, id: u64, visit: impl FnOnce(&mut Matching) -> T) -> T {
        loop {
            let context = self.find(id);
            let mut matching = context.matching.lock();
            if !matching.is_retired {
                let result = visit(&mut matching);
                drop(matching);
                self.retire_if_unused(&context);
                return result;
            }
        }
    }

    pub fn open(&self, id: u64, health: &Shared<Health>) -> Shared<Context> {
        self.entry(id, |context| {
            let mut matching = context.matching.lock();
            matching.channels += 1;
            matching.health = Some(health.clone());
        })
    }

    pub fn close(&self, context: &Context) {
        let mut matching = context.matching.lock();
        matching.channels -= 1;
        if matching.health.as_ref().is_some_and(|health| health.is_troubled()) {
            matching.lingers_until = Some(clock::now() + GRACE);
        }
        if !matching.is_open() && !matching.is_lasting && !matching.lane(Lane::User).unexpected.is_empty() {
            // Nobody can receive these any more, but their senders may still cancel some.
            matching.lane(Lane::User).unexpected.retain(Message::is_awaited);
        }
        drop(matching);
        self.retire_if_unused(context);
    }

    pub fn retire_if_unused(&self, context: &Context) {
        let Directory { by_id: all, retired } = &mut *self.0.lock();
        let mut matching = context.matching.lock();
        let is_empty = matching.lanes.iter().all(|lane| lane.posted.is_empty() && lane.unexpected.is_empty());
        if is_empty
            && !matching.is_open()
            && !matching.is_retired
            && matching.lingers_until.is_none_or(|end| end <= clock::now())
        {
            (matching.is_retired, matching.health) = (true, None);
            *retired = all.remove(&context.id);
            if all.capacity() > 1024 && all.capacity() > 8 * all.len() {
                all.shrink_to_fit();
            }
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(ContextId, &mut Matching)) {
        self.0.lock().by_id.values().for_each(|context| visit(ContextId(context.id), &mut context.matching.lock()));
    }

    /// Those of troubled teams.
    pub fn troubled(&self) -> Vec<(Shared<Context>, Shared<Health>)> {
        let health = |context: &Context| context.matching.lock().health.clone().filter(|health| health.is_troubled());
        self.0.lock().by_id.values().filter_map(|context| Some((context.clone(), health(context)?))).collect()
    }

    /// How many receives are posted, and how many messages wait for one.
    pub fn lengths(&self) -> (usize, usize) {
        let mut sums = (0, 0);
        for context in self.0.lock().by_id.values() {
            for lane in &context.matching.lock().lanes {
                sums = (sums.0 + lane.posted.len(), sums.1 + lane.unexpected.len());
            }
        }
        sums
    }

    /// Empties the directory. The result holds the messages that `keep` accepts, and no receive.
    pub fn salvage(&self, keep: impl Fn(&Message) -> bool) -> Self {
        let mut all = std::mem::take(&mut *self.0.lock()).by_id;
        all.retain(|_, context| {
            let mut matching = context.matching.lock();
            (matching.health, matching.lingers_until) = (None, None);
            for lane in &mut matching.lanes {
                lane.posted = Queue::default();
                lane.unexpected.retain(&keep);
            }
            matching.lanes.iter().any(|lane| !lane.unexpected.is_empty())
        });
        all.shrink_to_fit();
        Self(Lock::new(Directory { by_id: all, retired: None }))
    }
}
