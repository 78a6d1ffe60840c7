//! What a rank and mpiexec say to each other.
//!
//! mpiexec listens on an abstract Unix socket, and both ends check that the other is the same user.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Nodes;
use super::stall::Stall;
use super::wire::{Malformed, Reader, Writer};

/// The variable that names mpiexec's socket.
pub const SOCKET_VARIABLE: &str = "TERCET_JOB_SOCKET";
/// The variable that tells mpiexec which of the processes it started is calling.
pub const SEAT_VARIABLE: &str = "TERCET_JOB_SEAT";
/// Starts an mpiexec with no ranks, which spawns for the process at the other end of its standard input.
pub const SERVE_FLAG: &str = "--serve-spawns";
/// The name of a job's memory file.
pub const SEGMENT_NAME: &std::ffi::CStr = c"tercet-job";

/// Some copies of one program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub path: OsString,
    pub args: Vec<OsString>,
    pub count: u32,
    pub wdir: Option<PathBuf>,
    /// Folders, separated by colons, that are searched before PATH.
    pub search_path: Option<OsString>,
    pub env: Vec<(OsString, OsString)>,
}

/// A process's place in its job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub id: u64,
    pub rank: u32,
    pub size: u32,
    pub app_number: Option<u32>,
    pub universe_size: u32,
    /// On its node, rounded up; zero if unknown.
    pub ranks_per_core: u32,
    pub parent_port: Option<String>,
    pub nodes: Nodes,
}

#[derive(Debug, PartialEq)]
pub enum Message {
    /// Asks for the rank that belongs to a seat. The answer is `Welcome`, with the job's memory attached, or `Taken`.
    Join {
        seat: u32,
    },
    Welcome(Place),
    /// Asks for the job's memory again. The answer is `Welcome`, with only the id filled in.
    Segment,
    /// A living process has the seat, so the caller is one of its children.
    Taken,
    Active(bool),
    Abort {
        status: u8,
    },
    /// The answer is `Spawned`.
    Spawn {
        programs: Vec<Program>,
        parent_port: String,
        directory: PathBuf,
    },
    Spawned {
        failure: Option<String>,
    },
    /// How the network reaches this rank.
    Publish(Vec<u8>),
    /// The answer is `Card`, once that rank has published it, or has left without.
    LookUp {
        rank: u32,
    },
    Card(Option<Vec<u8>>),
    /// The answer is `Noted`.
    Stalled(Stall),
    Noted,
    /// Any process of the user may ask. The answer is `Picture`.
    Status,
    Picture(String),
    /// The process is exiting, though children that it forked may keep the connection open.
    Leave,
}

impl Writer {
    pub fn program(&mut self, program: &Program) {
        self.text(&program.path).list(&program.args, |out, arg| _ = out.text(arg)).value(program.count);
        self.optional(program.wdir.as_ref()).optional(program.search_path.as_ref());
        self.list(&program.env, |out, (name, value)| _ = out.text(name).text(value));
    }

    fn place(&mut self, place: &Place) -> &mut Self {
        self.value(place.id).value(place.rank).value(place.size);
        self.optional(place.app_number.map(|number| number.to_string()));
        self.value(place.universe_size).value(place.ranks_per_core);
        self.optional(place.parent_port.as_ref()).value(&place.nodes)
    }
}

impl Reader<'_> {
    pub fn program(&mut self) -> Option<Program> {
        Some(Program {
            path: self.text()?,
            args: self.list(Self::text)?,
            count: self.value()?,
            wdir: self.optional(Self::text)?.map(PathBuf::from),
            search_path: self.optional(Self::text)?,
            env: self.list(|fields| Some((fields.text()?, fields.text()?)))?,
        })
    }

    fn place(&mut self) -> Option<Place> {
        Some(Place {
            id: self.value()?,
            rank: self.value()?,
            size: self.value()?,
            app_number: self.optional(Self::value)?,
            universe_size: self.value()?,
            ranks_per_core: self.value()?,
            parent_port: self.optional(Self::value)?,
            nodes: self.value()?,
        })
    }

    fn message(&mut self) -> Option<Message> {
        Some(match self.text()?.to_str()? {
            "join" => Message::Join { seat: self.value()? },
            "welcome" => Message::Welcome(self.place()?),
            "taken" => Message::Taken,
            "segment" => Message::Segment,
            "active" => Message::Active(self.value()?),
            "abort" => Message::Abort { status: self.value()? },
            "spawn" => Message::Spawn {
                programs: self.list(Self::program)?,
                parent_port: self.value()?,
                directory: self.text()?.into(),
            },
            "spawned" => Message::Spawned { failure: self.optional(Self::value)? },
            "publish" => Message::Publish(self.bytes()?),
            "look-up" => Message::LookUp { rank: self.value()? },
            "card" => Message::Card(self.list(Self::bytes)?.pop()),
            "stalled" => Message::Stalled(Stall::read(self)?),
            "noted" => Message::Noted,
            "status" => Message::Status,
            "picture" => Message::Picture(self.value()?),
            "leave" => Message::Leave,
            _ => return None,
        })
    }
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        match self {
            Message::Join { seat } => out.text("join").value(seat),
            Message::Welcome(place) => out.text("welcome").place(place),
            Message::Taken => out.text("taken"),
            Message::Segment => out.text("segment"),
            Message::Active(active) => out.text("active").value(active),
            Message::Abort { status } => out.text("abort").value(status),
            Message::Spawn { programs, parent_port, directory } => {
                out.text("spawn").list(programs, Writer::program).text(parent_port).text(directory)
            }
            Message::Spawned { failure } => out.text("spawned").optional(failure.as_ref()),
            Message::Publish(card) => out.text("publish").bytes(card),
            Message::LookUp { rank } => out.text("look-up").value(rank),
            Message::Card(card) => out.text("card").list(card.as_slice(), |out, card| _ = out.bytes(card)),
            Message::Stalled(stall) => stall.write(out.text("stalled")),
            Message::Noted => out.text("noted"),
            Message::Status => out.text("status"),
            Message::Picture(text) => out.text("picture").text(text),
            Message::Leave => out.text("leave"),
        };
        out.finish()
    }

    /// Removes the first message from `received`, if all of it has come.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Message>, Malformed> {
        Reader::take(received, |fields| fields.message())
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::boot::stall::{Item, Role};

    fn samples() -> Vec<Message> {
        let program = Program {
            path: OsStr::from_bytes(b"a \xff").into(),
            args: vec!["".into(), "two\nlines".into()],
            count: 3,
            wdir: Some("/".into()),
            search_path: None,
            env: vec![("K".into(), "a=b".into())],
        };
        let place = Place { id: u64::MAX, app_number: Some(1), ..Place::default() };
        let item = Item { role: Role::HoldsLock, context: 9, object: "w".into(), peer: Some((1, 2)), tag: None };
        vec![
            Message::Join { seat: 9 },
            Message::Welcome(place),
            Message::Taken,
            Message::Active(true),
            Message::LookUp { rank: 4 },
            Message::Abort { status: 3 },
            Message::Spawn { programs: vec![program; 2], parent_port: "p".into(), directory: "/d".into() },
            Message::Spawned { failure: Some(String::new()) },
            Message::Stalled(Stall { partners: vec![5], items: vec![item; 2], ..Stall::default() }),
            Message::Picture("two\nlines".into()),
            Message::Leave,
        ]
    }

    #[test]
    fn messages_survive_arriving_byte_by_byte() {
        let (mut received, mut messages) = (Vec::new(), Vec::new());
        for byte in samples().iter().flat_map(Message::encode) {
            received.push(byte);
            messages.extend(Message::take(&mut received).unwrap());
        }
        assert_eq!(messages, samples());
    }

    #[test]
    fn a_message_that_lacks_its_end_is_malformed() {
        for mut bytes in samples().iter().map(Message::encode) {
            *bytes.last_mut().unwrap() = b'x';
            assert_eq!(Message::take(&mut bytes), Err(Malformed));
        }
    }
}
