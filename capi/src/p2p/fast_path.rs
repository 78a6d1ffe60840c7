//! The commonest sends and receives, in a third of the instructions: a predefined datatype, sound arguments, no tool.
//! Any other call is declined before anything is done, and its body checks the arguments one by one.

use tercet::datatype::Run;
use tercet::group::Rank;
use tercet::p2p::{Channel, Incoming, Mode, Outcome, Pattern, Status, Transfer};

use super::arguments::{ReceiveArguments, SendArguments};
use crate::prelude::*;

#[inline(always)]
fn on_channel<T>(comm: MPI_Comm, body: impl FnOnce(&Engine, &Channel) -> Option<T>) -> Option<T> {
    let mpi = lifecycle::running().filter(|_| fast_paths::are_open())?;
    if comm == MPI_COMM_WORLD {
        return body(mpi, mpi.world.channel());
    }
    body(mpi, mpi.objects.communicators.get(Handle(comm.to_int() as u32))?.channel())
}

#[inline(always)]
fn pattern(source: c_int, tag: c_int, channel: &Channel) -> Option<Pattern> {
    if tag >= 0 && (source as Rank) < channel.fast_ranks() {
        return Some(Pattern::exact(source as Rank, tag));
    }
    let tag = if tag == MPI_ANY_TAG { None } else { Some(Some(tag).filter(|&tag| tag >= 0)?) };
    let source = match source == MPI_ANY_SOURCE && channel.fast_ranks() > 0 {
        true => None,
        false => Some(Some(source as Rank).filter(|&rank| rank < channel.fast_ranks())?),
    };
    Some(Pattern::new(source, tag))
}

/// Starts a send. Gives `sent()` if it is over at once, and otherwise what `rest` makes of its second half.
#[inline(always)]
pub fn send(
    arguments: &SendArguments, mode: Mode, comm: MPI_Comm, sent: impl FnOnce() -> c_int,
    rest: impl FnOnce(&Channel, Run, Rank, i32) -> c_int,
) -> Option<c_int> {
    on_channel(
        comm,
        #[inline(always)]
        |_, channel| {
            let (to, tag) = (arguments.member_of(channel)?, Some(arguments.tag).filter(|&tag| tag >= 0)?);
            let run = arguments.run()?;
            Some(if mode == Mode::Standard && channel.inject_short(run, to, tag) {
                sent()
            } else {
                rest(channel, run, to, tag)
            })
        },
    )
}

/// Receives. What does not come at once in a slot is left to `rest`.
#[inline(always)]
pub fn receive(
    arguments: &ReceiveArguments, comm: MPI_Comm, status: Out<MPI_Status>,
    rest: impl FnOnce(&Channel, Run, Pattern) -> c_int,
) -> Option<c_int> {
    on_channel(
        comm,
        #[inline(always)]
        |_, channel| {
            let (run, tag) = (arguments.run()?, arguments.tag);
            if let Some(from) = arguments.member_of(channel)
                && let Some(source) = channel.remote_source(from)
                && tag >= 0
            {
                return Some(match channel.try_receive_remote(source, run, from, tag) {
                    Some(received) => (status.set_status(&received), MPI_SUCCESS).1,
                    None => rest(channel, run, Pattern::exact(from, tag)),
                });
            }
            let pattern = pattern(arguments.rank, arguments.tag, channel)?;
            Some(match channel.try_receive_short(run, pattern) {
                Some(received) => (status.set_status(&received), MPI_SUCCESS).1,
                None => rest(channel, run, pattern),
            })
        },
    )
}

/// Sends and receives.
#[inline(always)]
pub fn exchange(send: &SendArguments, receive: &ReceiveArguments, comm: MPI_Comm) -> Option<Outcome> {
    on_channel(
        comm,
        #[inline(always)]
        |_, channel| {
            let (data, to, tag) = (send.run()?, send.member_of(channel)?, Some(send.tag).filter(|&tag| tag >= 0)?);
            let (run, from) =
                (receive.run()?, pattern(receive.rank, receive.tag, channel).filter(|_| !channel.is_own(to))?);
            let sending = if channel.inject_short(data, to, tag) {
                Transfer::SENT
            } else {
                channel.continue_send(data, to, tag, Mode::Standard)
            };
            Some(match sending.is_sent().then(|| channel.try_receive_short(run, from)).flatten() {
                Some(received) => received.into(),
                None => Incoming { buffer: run.into(), from: Some(from) }.receive_beside(channel, sending),
            })
        },
    )
}

/// Probes without waiting.
#[inline(always)]
pub fn peek(source: c_int, tag: c_int, comm: MPI_Comm) -> Option<Option<Status>> {
    on_channel(
        comm,
        #[inline(always)]
        |_, channel| channel.try_peek(pattern(source, tag, channel)?),
    )
}

/// Posts a receive, and gives the result of making its request.
#[inline(always)]
pub fn start_receive(arguments: &ReceiveArguments, comm: MPI_Comm, request: Out<MPI_Request>) -> Option<Result<()>> {
    on_channel(
        comm,
        #[inline(always)]
        |mpi, channel| {
            let (run, pattern) =
                (arguments.run().filter(|_| request.address() != 0)?, pattern(arguments.rank, arguments.tag, channel)?);
            let transfer = mpi.endpoint.overlap(channel.start_receive(&run.into(), pattern), run.bytes());
            Some(give_request(mpi, request, comm, tercet::request::Request::Transfer(transfer)))
        },
    )
}
