//! What mpiexec and an agent say to each other.

use tercet::boot::control::Message;
use tercet::boot::wire::{Malformed, Reader, Writer};

use crate::Failure;
use crate::node::{Batch, Slot};
use crate::options::App;

#[derive(Debug, PartialEq)]
pub enum Parcel {
    /// Both ways: the sender is alive.
    Beat,
    /// Both ways: a message on a rank's control line.
    Line {
        line: u64,
        message: Message,
    },
    /// Both ways: the stream has ended, or nobody reads it any more.
    StreamClosed {
        seat: usize,
        stream: usize,
    },

    /// From mpiexec. Each gets a `Started`.
    Start(Batch),
    Signal {
        number: i32,
        ranks_only: bool,
    },
    /// For standard input; none at its end. The next waits for `InputTaken`.
    Input(Vec<u8>),
    OutputTaken {
        bytes: usize,
    },
    /// All ranks have left this job, so its memory can go.
    Release {
        job: u64,
    },
    Finish {
        went_well: bool,
    },

    /// From an agent.
    Started(Option<Failure>),
    HungUp {
        line: u64,
    },
    Ended {
        seat: usize,
        raw_status: i32,
    },
    Output {
        seat: usize,
        stream: usize,
        bytes: Vec<u8>,
    },
    InputTaken,
    Note {
        text: String,
        of_other_mpi: bool,
    },
    Failed(Failure),
}

fn write_batch(out: &mut Writer, batch: &Batch) {
    out.list(&batch.apps, |out, app| {
        out.program(&app.program);
        out.optional(app.abi.map(|abi| abi.name()));
    });
    out.list(&batch.slots, |out, slot| _ = out.value(slot.seat).value(slot.rank).value(slot.app));
    out.value(batch.size).value(batch.universe_size).optional(batch.directory.as_ref());
    out.list(&batch.placement, |out, (flag, value)| _ = out.text(flag).text(value)).value(batch.report_bindings);
    out.optional(batch.input_rank.map(|rank| rank.to_string())).value(batch.merge_output);
}

fn read_batch(fields: &mut Reader) -> Option<Batch> {
    let app = |fields: &mut Reader| {
        Some(App { program: fields.program()?, abi: fields.optional(Reader::value)?, ..App::default() })
    };
    Some(Batch {
        apps: fields.list(app)?,
        slots: fields
            .list(|fields| Some(Slot { seat: fields.value()?, rank: fields.value()?, app: fields.value()? }))?,
        size: fields.value()?,
        universe_size: fields.value()?,
        directory: fields.optional(Reader::text)?.map(Into::into),
        placement: fields.list(|fields| Some((fields.value()?, fields.value()?)))?,
        report_bindings: fields.value()?,
        input_rank: fields.optional(Reader::value)?,
        merge_output: fields.value()?,
    })
}

fn write_failure(out: &mut Writer, failure: &Failure) {
    out.value(failure.status).text(&failure.message);
}

fn read_failure(fields: &mut Reader) -> Option<Failure> {
    Some(Failure { status: fields.value()?, message: fields.value()? })
}

impl Parcel {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        match self {
            Parcel::Beat => _ = out.text("beat"),
            Parcel::Line { line, message } => _ = out.text("line").value(line).bytes(&message.encode()),
            Parcel::StreamClosed { seat, stream } => _ = out.text("stream-closed").value(seat).value(stream),
            Parcel::Start(batch) => write_batch(out.text("start"), batch),
            Parcel::Signal { number, ranks_only } => _ = out.text("signal").value(number).value(ranks_only),
            Parcel::Input(bytes) => _ = out.text("input").bytes(bytes),
            Parcel::OutputTaken { bytes } => _ = out.text("output-taken").value(bytes),
            Parcel::Release { job } => _ = out.text("release").value(job),
            Parcel::Finish { went_well } => _ = out.text("finish").value(went_well),
            Parcel::Started(failure) => _ = out.text("started").list(failure.as_slice(), write_failure),
            Parcel::HungUp { line } => _ = out.text("hung-up").value(line),
            Parcel::Ended { seat, raw_status } => _ = out.text("ended").value(seat).value(raw_status),
            Parcel::Output { seat, stream, bytes } => _ = out.text("output").value(seat).value(stream).bytes(bytes),
            Parcel::InputTaken => _ = out.text("input-taken"),
            Parcel::Note { text, of_other_mpi } => _ = out.text("note").text(text).value(of_other_mpi),
            Parcel::Failed(failure) => write_failure(out.text("failed"), failure),
        }
        // srun passes output on only at the end of a line.
        out.bytes(b"\n");
        out.finish()
    }

    /// Removes the first parcel from `received`, if all of it has come.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Self>, Malformed> {
        Reader::take(received, |fields| {
            Some(match fields.text()?.to_str()? {
                "beat" => Parcel::Beat,
                "line" => Parcel::Line { line: fields.value()?, message: Message::take(&mut fields.bytes()?).ok()?? },
                "stream-closed" => Parcel::StreamClosed { seat: fields.value()?, stream: fields.value()? },
                "start" => Parcel::Start(read_batch(fields)?),
                "signal" => Parcel::Signal { number: fields.value()?, ranks_only: fields.value()? },
                "input" => Parcel::Input(fields.bytes()?),
                "output-taken" => Parcel::OutputTaken { bytes: fields.value()? },
                "release" => Parcel::Release { job: fields.value()? },
                "finish" => Parcel::Finish { went_well: fields.value()? },
                "started" => Parcel::Started(fields.list(read_failure)?.pop()),
                "hung-up" => Parcel::HungUp { line: fields.value()? },
                "ended" => Parcel::Ended { seat: fields.value()?, raw_status: fields.value()? },
                "output" => Parcel::Output { seat: fields.value()?, stream: fields.value()?, bytes: fields.bytes()? },
                "input-taken" => Parcel::InputTaken,
                "note" => Parcel::Note { text: fields.value()?, of_other_mpi: fields.value()? },
                "failed" => Parcel::Failed(read_failure(fields)?),
                _ => return None,
            })
        })
    }
}
