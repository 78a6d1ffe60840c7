//! Saying what the ranks are doing: in a deadlock, at the time limit, and when asked.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tercet::boot::control::Message;
use tercet::boot::stall::Stall;
use tercet::config;
use tercet::platform::symbols::source_line;

use super::state::{Purpose, Supervisor, Survey};
use crate::failure::Failure;
use crate::process_table::REMOTE;
use crate::remote::frame::Frame;
use crate::remote::link::Link;
use crate::stalls::{Finding, Report, Snapshot};

const TIME_LIMIT_STATUS: u8 = 124;
const DEADLOCK_STATUS: u8 = 125;
const MOST_PROCESS_IDS: usize = 16;
/// For the hosts to answer a survey.
const PATIENCE: Duration = Duration::from_secs(3);

impl Supervisor {
    pub(super) fn hear_of_stall(&mut self, proc: usize, stall: Stall) {
        let members = self.connections.members_here();
        let living = || members.chain(self.node.children().map(|(_, proc)| proc)).collect();
        self.stalls.hear(proc, stall, Instant::now(), living).into_iter().for_each(|it| self.detector.hear(None, it));
    }

    pub(super) fn look_for_deadlock(&mut self) {
        let has_living = |&host: &Option<usize>| match host {
            Some(host) => self.remotes[host].procs.iter().any(|&proc| self.table.procs[proc].is_living()),
            None => self.node.children().next().is_some() || self.connections.members_here().next().is_some(),
        };
        match self.detector.judge([None].into_iter().chain((0..self.remotes.len()).map(Some)).filter(has_living)) {
            Some(Finding::LookAgain(wave)) => {
                self.stalls.look_again(wave);
                self.tell_proxies(&Frame::LookAgain(wave));
            }
            Some(Finding::Deadlock) => self.survey(Purpose::Deadlock),
            None => {}
        }
    }

    /// Asks the hosts what their ranks are doing.
    pub(super) fn survey(&mut self, purpose: Purpose) {
        if let Some(survey) = &mut self.survey {
            return survey.purposes.push(purpose);
        }
        self.tell_proxies(&Frame::Survey);
        let has_answered = |&host: &usize| self.remotes[host].link.as_ref().is_some_and(Link::has_heard);
        let (awaited, reports) = ((0..self.remotes.len()).filter(has_answered).collect(), self.stalls.reports());
        self.survey = Some(Survey { purposes: vec![purpose], awaited, reports, deadline: Instant::now() + PATIENCE });
    }

    fn snapshot(&self, survey: &Survey) -> String {
        let waiting = survey.reports.iter().filter(|it| it.is_fresh).map(|it| (it.proc, &it.stall));
        Snapshot::new(&self.table, waiting).render(source_line)
    }

    /// Once all have answered, or it is too late.
    pub(super) fn conclude_survey(&mut self, now: Instant) {
        let Some(survey) = self.survey.take_if(|it| it.awaited.is_empty() || now >= it.deadline) else { return };
        for purpose in &survey.purposes {
            match *purpose {
                Purpose::Status(id) => self.connections.answer(id, Message::Snapshot(self.snapshot(&survey))),
                Purpose::TimeLimit(limit) => {
                    let mut message = format!("the job reached its time limit of {} s", limit.as_secs_f64());
                    if self.table.procs.iter().any(|proc| proc.joins > 0) {
                        message += &format!("\n{}", self.snapshot(&survey));
                    }
                    self.fail(Failure { status: TIME_LIMIT_STATUS, message });
                }
                Purpose::Deadlock if self.ending.is_none() => self.report_deadlock(&survey.reports),
                Purpose::Deadlock => {}
            }
        }
    }

    fn report_deadlock(&mut self, reports: &[Report]) {
        let procs = &self.table.procs;
        let snapshot = Snapshot::new(&self.table, reports.iter().map(|it| (it.proc, &it.stall)));
        let listener = reports.iter().filter(|it| it.stall.awaits_signal).map(|it| it.proc).min();
        let headline = listener.map_or("deadlock: no rank can go on".into(), |proc| {
            format!("all ranks wait, and only a signal or timer can change that; {} has a handler", procs[proc].name())
        });
        let mut message = format!("{headline}\n{}", snapshot.render(source_line));
        message.extend(snapshot.causes().iter().map(|cause| format!("\n  likely cause: {cause}")));
        if listener.is_some() {
            return self.output.say(&message);
        } else if config::END_DEADLOCKS.is_on() && self.options.debugged.is_none() && !crate::debugger::is_attached() {
            return self.fail(Failure { status: DEADLOCK_STATUS, message });
        }
        // A rank's own word is good only in its PID namespace.
        let process = |report: &Report| {
            (report.proc, procs[report.proc].member.filter(|&pid| pid != REMOTE).unwrap_or(report.stall.pid))
        };
        let processes = BTreeMap::from_iter(reports.iter().map(process)).into_iter().take(MOST_PROCESS_IDS);
        let processes: Vec<_> = processes.map(|(proc, pid)| format!("rank {}: {pid}", procs[proc].rank)).collect();
        self.output.say(&format!("{message}\n  left waiting for a debugger; process ids of {}", processes.join(", ")));
    }
}
