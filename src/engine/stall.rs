//! Describing a long wait to mpiexec, which finds deadlocks and answers `tercet status`.

use rustc_hash::FxHashMap;

use super::Engine;
use crate::boot::stall::{Item, Stall};
use crate::coll::Team;
use crate::p2p::{ContextId, Pending};
use crate::peers::Address;
use crate::platform::{caller, census, process};
use crate::sync;

const MOST_ITEMS: usize = 64;

fn in_words(noun: &str, name: String, team: &Team) -> String {
    match name.as_str() {
        "" => format!("{noun} #{:04x}", team.channel().id().0 as u16),
        "MPI_COMM_WORLD" | "MPI_COMM_SELF" | "MPI_COMM_PARENT" => name,
        _ => format!("{noun} {name:?}"),
    }
}

impl Engine {
    /// Call from a thread that has slept for a while on `doorbell` without being woken.
    pub fn report_stall(&self, doorbell: u32) {
        if !self.job.hears_of_stalls() {
            return;
        }
        let network = self.endpoint.transports().running_network().map(|network| &**network);
        let peers = self.endpoint.peers();
        let is_dead = |it: &Address| peers.find(it.job, it.rank).is_some_and(|peer| peers.check(peer).is_err());
        let (census, balance) = (census::threads(network.is_some()), network.map_or(Some(0), |it| it.balance(is_dead)));
        // Below MPI_THREAD_MULTIPLE, no other thread of the program may call MPI until this one returns.
        let threads =
            census.map(|census| census.busy_helpers + if sync::is_threaded() { census.of_program } else { 1 });
        self.job.report_stall(Stall {
            job: self.job.id(),
            pid: std::process::id(),
            thread: process::thread_id(),
            doorbell,
            threads: balance.and(threads).unwrap_or(usize::MAX),
            awaits_signal: census::awaits_signal(),
            balance: balance.unwrap_or_default(),
            partners: self.endpoint.partner_jobs(),
            call: caller::function().unwrap_or_else(|| "an MPI call".into()),
            place: caller::place(),
            items: self.unfinished(),
        });
    }

    fn unfinished(&self) -> Vec<Item> {
        let (windows, files) = (self.objects.windows.values(), self.objects.files.values());
        let mut pending = self.endpoint.pending();
        pending.extend(windows.iter().flat_map(|window| window.locks_held()));
        pending.sort_by_key(|pending| (pending.role, pending.context.0, pending.peer, pending.tag));
        pending.dedup();
        pending.truncate(MOST_ITEMS);

        let mut names: FxHashMap<ContextId, String> =
            pending.iter().map(|pending| (pending.context, "a freed or internal communicator".into())).collect();
        let mut learn = |noun, team: &Team, name: &dyn Fn() -> String| {
            for context in team.contexts().into_iter().chain(team.local().contexts()) {
                names.entry(context).and_modify(|words| *words = in_words(noun, name(), team));
            }
        };
        for comm in self.objects.communicators.values().iter().chain([&self.world, &self.own]) {
            learn("communicator", comm.team(), &|| comm.name());
        }
        windows.iter().for_each(|window| learn("window", window.team(), &|| window.name()));
        files.iter().for_each(|file| learn("file", file.team(), &String::new));

        let describe = |&Pending { role, context, peer, tag }: &Pending| {
            let peer =
                peer.map(|peer| self.endpoint.peers().address_of(peer)).map(|address| (address.job, address.rank));
            Item { role, context: context.0, object: names[&context].clone(), peer, tag }
        };
        pending.iter().map(describe).collect()
    }
}
