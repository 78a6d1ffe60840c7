//! Hearing of the ranks' stacks and findings, and holding them for a debugger.

use tercet::boot::control::Message;
use tercet::boot::diagnosis::Diagnosis;
use tercet::platform::crash::SAMPLING_SIGNAL;

use super::state::Supervisor;
use crate::connections::ConnectionId;
use crate::remote::frame::Frame;

impl Supervisor {
    /// `proc` is the rank that speaks, if it is one.
    pub(super) fn diagnose(&mut self, id: ConnectionId, proc: Option<usize>, diagnosis: Diagnosis) {
        let (known, answer) = (&mut self.diagnoses, |message| self.connections.answer(id, message));
        match (diagnosis, proc) {
            (Diagnosis::Died(stack), Some(proc)) => known.deaths.push((proc, stack)),
            (Diagnosis::Sampled(stack), Some(proc)) => _ = known.samples.insert(proc, stack),
            (Diagnosis::Found(text, example), Some(proc)) => {
                known.findings.entry(proc).or_default().push((text, example))
            }
            (Diagnosis::Withdrawn, Some(proc)) => _ = known.findings.remove(&proc),
            (Diagnosis::AwaitDebugger, _) if self.mpir.holds_ranks() => self.held.push(id),
            (Diagnosis::Sample, _) => {
                known.samples.clear();
                answer(Message::Noted);
                self.node.signal_ranks(SAMPLING_SIGNAL, |proc| self.table.procs[proc].member);
                self.tell_proxies(&Frame::Signal { number: SAMPLING_SIGNAL, ranks_only: true });
            }
            (Diagnosis::Stacks { wants_all }, _) if !wants_all || known.silent(&self.table).is_empty() => {
                answer(Message::Snapshot(known.stacks(&self.table)));
            }
            _ => answer(Message::Noted),
        }
    }

    pub(super) fn show_to_debugger(&mut self, proc: usize, pid: u32, executable: String) {
        self.mpir.joined(&self.table, proc, pid, executable);
        if !self.mpir.holds_ranks() {
            self.held.drain(..).for_each(|id| self.connections.answer(id, Message::Noted));
        }
    }
}
