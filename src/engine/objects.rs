//! The table of each kind of object. Listing a kind here is the only way to give it handles, and also has it released.

use crate::coll::Team;
use crate::comm::{Communicator, ScopedGroup, Session};
use crate::io::File;
use crate::object::{DatatypeEntry, Handle, Kind, Table, UserOperation};
use crate::p2p::Message;
use crate::request::Request;
use crate::rma::Window;
use crate::sync::Shared;

/// What the teardown has to know about an object.
pub trait Scoped {
    /// The session that it was derived from; `None` for the world model.
    fn scope(&self) -> Option<Handle>;

    /// Objects such as datatypes belong to no session, and last as long as the engine.
    fn is_scoped(&self) -> bool {
        true
    }

    /// The processes that may still reach into it when this one is done.
    fn sharers(&self) -> Option<&Team> {
        None
    }
}

impl<T: Scoped> Scoped for Shared<T> {
    fn scope(&self) -> Option<Handle> {
        T::scope(self)
    }

    fn is_scoped(&self) -> bool {
        T::is_scoped(self)
    }

    fn sharers(&self) -> Option<&Team> {
        T::sharers(self)
    }
}

macro_rules! objects {
    ($($table:ident: $object:ty = $kind:ident,)*) => {
        pub struct Objects {
            $(pub $table: Table<$object>,)*
        }

        impl Default for Objects {
            fn default() -> Self {
                Self { $($table: Table::new(Kind::$kind),)* }
            }
        }

        impl Objects {
            pub fn contains(&self, handle: Handle) -> bool {
                $(self.$table.with(handle, |_| ()).is_some())||*
            }

            /// How many objects of each kind are alive.
            pub fn counts(&self) -> Vec<(&'static str, usize)> {
                vec![$((stringify!($table), self.$table.len()),)*]
            }

            pub(super) fn sharers(&self, scope: Option<Handle>) -> Vec<Team> {
                let mut teams = Vec::new();
                $(self.$table.for_each(|_, object| teams.extend(object.sharers().filter(|_| Scoped::scope(object) == scope).cloned()));)*
                teams
            }

            pub(super) fn release(&self, scope: Option<Handle>) {
                $(self.$table.remove_where(|object| object.is_scoped() && Scoped::scope(object) == scope);)*
            }

            pub(super) fn release_all(&self) {
                $(self.$table.drain();)*
            }
        }
    };
}

// In the order of their release.
objects! {
    requests: TrackedRequest = Request,
    messages: TrackedMessage = Message,
    files: Shared<File> = File,
    windows: Shared<Window> = Window,
    communicators: Shared<Communicator> = Communicator,
    groups: ScopedGroup = Group,
    sessions: Shared<Session> = Session,
    datatypes: DatatypeEntry = Datatype,
    ops: Shared<UserOperation> = Op,
}

impl Scoped for File {
    fn scope(&self) -> Option<Handle> {
        self.session
    }
}

macro_rules! unscoped {
    ($($object:ty),*) => {$(
        impl Scoped for $object {
            fn scope(&self) -> Option<Handle> {
                None
            }

            fn is_scoped(&self) -> bool {
                false
            }
        }
    )*};
}

unscoped!(DatatypeEntry, UserOperation, Session);

impl Scoped for Window {
    fn scope(&self) -> Option<Handle> {
        self.session
    }

    fn sharers(&self) -> Option<&Team> {
        Some(self.team())
    }
}

impl Scoped for Communicator {
    fn scope(&self) -> Option<Handle> {
        self.session()
    }
}

impl Scoped for ScopedGroup {
    fn scope(&self) -> Option<Handle> {
        self.session
    }
}

/// The communicator, window, file or session whose error handler hears of a failure, by its Fortran value.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub kind: Kind,
    pub handle: i32,
}

#[derive(Clone)]
pub struct TrackedRequest {
    pub request: Request,
    pub origin: Origin,
    /// Known for persistent requests; the others must be complete before their session ends.
    pub session: Option<Handle>,
}

impl Scoped for TrackedRequest {
    fn scope(&self) -> Option<Handle> {
        self.session
    }

    fn is_scoped(&self) -> bool {
        self.request.is_persistent()
    }
}

/// A message that a matched probe took.
pub struct TrackedMessage {
    pub message: Message,
    pub origin: Origin,
    pub session: Option<Handle>,
}

impl Scoped for TrackedMessage {
    fn scope(&self) -> Option<Handle> {
        self.session
    }
}
