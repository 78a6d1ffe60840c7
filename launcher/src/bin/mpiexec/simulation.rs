//! The real supervisor, with simulated hosts behind its logins. This test program stands in for ssh.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use tercet::boot::control::Message;
use tercet::boot::stall::{Item, Role, Stall};
use tercet::platform::poll::PollSet;

use crate::layout::Layout;
use crate::node::Launch;
use crate::options::Options;
use crate::remote::frame::Frame;
use crate::remote::link::Link;
use crate::remote::relay::{Packet, Relay};
use crate::remote::shell::PROXY_FLAG;
use crate::stalls::{Quiet, Report};
use crate::supervisor::Supervisor;

const ADDRESS_BYTES: usize = 400;
const LOOK_UPS: u32 = 4;

/// Each rank starts MPI, publishes an address, looks some up and prints a line. Then it ends, or waits for a lock.
#[derive(Default)]
struct Host {
    link: Link,
    launch: Launch,
    look_ups: BTreeMap<u64, u32>,
    waiting: usize,
    is_finished: bool,
}

impl Host {
    fn say(&self, connection: u64, messages: impl IntoIterator<Item = Message>) {
        messages.into_iter().for_each(|message| self.link.outbox.send(&Frame::Control { connection, message }));
    }

    fn end(&self, proc: usize, raw_status: i32) {
        let [out, errors] = [0, 1].map(|stream| Frame::StreamClosed { proc, stream });
        let ended = Frame::Ended { proc, raw_status, ran_out_of_memory: false };
        [Frame::HungUp { connection: proc as u64 }, ended, out, errors].iter().for_each(|it| self.link.outbox.send(it));
    }

    fn step(&mut self, connection: u64) {
        let (proc, done) = (connection as usize, self.look_ups.entry(connection).or_default());
        *done += 1;
        if let distance @ ..=LOOK_UPS = *done {
            return self.say(
                connection,
                [Message::LookUp { rank: (proc as u32 + 7u32.pow(distance + 1)) % self.launch.size }],
            );
        }
        self.link.outbox.send(&Frame::Output { proc, stream: 0, bytes: format!("{proc}\n").into() });
        if self.launch.apps[0].program.path != "deadlocks" {
            self.say(connection, [Message::Publish(vec![0; 40]), Message::Active(false)]);
            return self.end(proc, 0);
        }
        self.waiting += 1;
        if self.waiting == self.launch.slots.len() {
            self.link.outbox.send(&Frame::Quiet((0, Quiet::default())));
        }
    }

    fn obey(&mut self, frame: Frame) {
        let procs = || self.launch.slots.iter().map(|slot| slot.proc);
        match frame {
            Frame::Start(launch) => {
                self.link.outbox.send(&Frame::Started(None));
                for proc in launch.slots.iter().map(|slot| slot.proc as u32) {
                    self.say(proc.into(), [Message::Join { proc, pid: proc, executable: "/home/user/program".into() }]);
                }
                self.launch = launch;
            }
            Frame::Control { connection, message } => {
                if let Message::Welcome(_) = message {
                    self.say(connection, [Message::Active(true), Message::Publish(vec![0; ADDRESS_BYTES])]);
                }
                self.step(connection);
            }
            Frame::LookAgain(wave) => self.link.outbox.send(&Frame::Quiet((wave, Quiet::default()))),
            Frame::Survey => {
                let item =
                    Item { role: Role::WantsLock, context: 1, object: "W".into(), peer: Some((0, 0)), tag: None };
                let stall = Stall { call: "MPI_Win_lock".into(), items: vec![item], ..Stall::default() };
                let reports = procs().map(|proc| Report { proc, stall: stall.clone(), is_fresh: true });
                self.link.outbox.send(&Frame::Stalls(reports.collect()));
            }
            Frame::Signal { number: libc::SIGTERM, .. } if self.waiting > 0 => {
                procs().for_each(|proc| self.end(proc, libc::SIGTERM))
            }
            Frame::Finish { .. } => self.is_finished = true,
            _ => {}
        }
    }
}

#[test]
#[ignore = "is started by the other test, and by bench/launch.py"]
fn a_proxy_and_all_below_it() {
    if std::env::args().all(|word| word != PROXY_FLAG) {
        return;
    }
    let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().unwrap().into();
    let (mut relay, mut hosts) = (Relay::new(own(&io::stdin()), own(&io::stdout())), BTreeMap::<_, Host>::new());
    while hosts.is_empty() || !relay.is_flushed() || hosts.values().any(|host| !host.is_finished) {
        let mut poll_set = PollSet::default();
        let deadline = relay.register(&mut poll_set, true, false);
        let is_readable = poll_set.wait(Some(deadline.saturating_duration_since(Instant::now()))).any(|it| it);
        for packet in relay.receive(is_readable).unwrap() {
            let host = hosts.entry(packet.host).or_default();
            host.link.accept(&packet).unwrap().into_iter().for_each(|frame| host.obey(frame));
            host.link.take_packet().into_iter().for_each(|answer| relay.send(&Packet { host: packet.host, ..answer }));
        }
        relay.flush();
    }
    std::process::exit(0);
}

/// Runs 100 ranks on each host, and returns the supervisor's CPU time.
fn run(hosts: usize, program: &str, status: u8) -> Duration {
    let cpu_time = || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap();
    let (began, this) = (cpu_time(), std::env::current_exe().unwrap());
    let output = std::env::temp_dir().join(format!("tercet-simulation-{}-{hosts}", std::process::id()));
    let shell = format!("{} --ignored --exact simulation::a_proxy_and_all_below_it --", this.display());
    let list = Vec::from_iter((0..hosts).map(|host| format!("simulated{host}:100"))).join(",");
    let flags =
        ["-launcher", "ssh", "-launcher-exec", &shell, "-H", &list, "--stdin", "none", "--timeout", "100", "-outfile"];
    let words = flags.into_iter().chain([output.to_str().unwrap(), program]);
    let mut options = Options::parse(words.map(Into::into)).unwrap();
    let layout = Layout::settle(&mut options).unwrap();
    let mut supervisor = Supervisor::new(options).unwrap();
    // Its first scan starts the watchdog, which would be this program.
    supervisor.node.next_scan = None;
    supervisor.start_job(&layout);
    assert_eq!(supervisor.run(), status);
    let (spent, lines) = (cpu_time() - began, std::fs::read_to_string(&output).unwrap());
    std::fs::remove_file(output).unwrap();
    let mut ranks: Vec<usize> = lines.lines().map(|line| line.parse().unwrap()).collect();
    ranks.sort_unstable();
    assert!(ranks.into_iter().eq(0..100 * hosts));
    spent
}

#[test]
fn eight_times_the_ranks_take_far_less_than_64_times_the_work() {
    for (program, status) in [("ends", 0), ("deadlocks", 125)] {
        let [few, many] = [20, 160].map(|hosts| run(hosts, program, status));
        assert!(many < 20 * few, "{program}: {few:?} and {many:?}");
    }
}
