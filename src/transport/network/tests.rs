//! Lines between two processes' networks, over the simulated carrier.

use std::sync::{Arc, Mutex};

use super::carrier::Arrivals;
use super::exchange::Order;
use super::line::WINDOW;
use super::simulated::Fabric;
use super::*;
use crate::platform::memory_file::MemoryFile;
use crate::transport::{Label, Mailbox, Sends, Yields};

fn address(rank: u32) -> Address {
    Address { job: 7, rank, job_size: 2, ..Address::default() }
}

struct Pair {
    fabric: Arc<Fabric>,
    networks: [Arc<Network>; 2],
    /// Each one's line to the other.
    lines: [Line; 2],
}

impl Pair {
    fn new(seed: u64) -> Self {
        let fabric = Fabric::new(2, seed);
        let networks = [0, 1].map(|rank| fabric.join(address(rank)));
        for (rank, network) in (0..).zip(&networks) {
            let mailbox = Mailbox::open(address(rank), MemoryFile::create(c"test").unwrap().into(), true).unwrap();
            network.attend(Some(mailbox.door.clone()));
        }
        let lines = [0, 1].map(|rank| networks[rank].line_to(&address(1 - rank as u32)).unwrap());
        Self { fabric, networks, lines }
    }

    fn settle(&self) {
        loop {
            self.networks.iter().for_each(|network| _ = network.poll(|_, _| ()));
            if self.fabric.is_quiet() {
                return;
            }
        }
    }

    fn greet(&self) {
        self.networks[0].post(|post| post.send(self.lines[0], &[]));
        self.settle();
    }

    fn fault(&self) -> Option<String> {
        self.networks[0].lock().exchange.fault.clone()
    }
}

/// Keeps what it gets, and sends back any message that begins with a 1.
#[derive(Default)]
struct Echo(Mutex<Vec<Vec<u8>>>);

impl Handler for Echo {
    fn handle(&self, from: Line, message: &[u8], post: &mut Post) {
        self.0.lock().unwrap().push(message.into());
        if let [1, rest @ ..] = message {
            post.send(from, &[&[0], rest]);
        }
    }
}

#[test]
fn posts_are_handled_and_answered_in_order() {
    for seed in 0..20 {
        let (pair, echo, mut random) = (Pair::new(seed), Arc::new(Echo::default()), fastrand::Rng::with_seed(seed));
        pair.networks[0].serve(Some(echo.clone()));
        pair.networks[1].serve(Some(Arc::new(Echo::default())));
        let lengths = [0, 3, 8, 5000, LARGEST_POST - 1];
        let bodies: Vec<_> = (0..50).map(|number| vec![number; random.choice(lengths).unwrap()]).collect();
        bodies.iter().for_each(|body| pair.networks[0].post(|post| post.send(pair.lines[0], &[&[1], body])));
        pair.settle();
        assert!(echo.0.lock().unwrap().iter().map(|answer| &answer[1..]).eq(bodies.iter().map(Vec::as_slice)));
    }
}

#[test]
fn a_sender_stops_at_the_window_until_its_packets_are_read() {
    let pair = Pair::new(1);
    let mut outlet = Outlet { network: pair.networks[0].clone(), line: pair.lines[0] };
    let mut send = |tag| outlet.try_send(Label { tag, ..Label::default() }, &[1, 2, 3, 4], 0, |_| ());
    let sent = (0..).take_while(|&tag| send(tag)).count() as i32;
    assert_eq!(sent as u32, WINDOW / 64);
    pair.settle();
    assert!(!send(sent));
    let (mut inlet, mut tags) = (Inlet::new(pair.lines[1]), Vec::new());
    while inlet.refill(&pair.networks[1]) {
        let packet = inlet.peek().unwrap();
        assert_eq!(packet.words(), [1, 2, 3, 4]);
        tags.push(packet.label.tag);
        inlet.consume(packet);
    }
    assert!(tags.into_iter().eq(0..sent));
    pair.settle();
    assert!(send(sent));
}

#[test]
fn frames_with_another_key_or_damaged_records_are_not_acted_on() {
    let (pair, echo) = (Pair::new(2), Arc::new(Echo::default()));
    pair.networks[0].serve(Some(echo.clone()));
    let sender = &mut pair.networks[1].lock().exchange;
    let mut next_frame = || {
        Post(sender).send(pair.lines[1], &[b"hello"]);
        sender.seal(pair.lines[1]);
        let Some((_, Order::Send(frame))) = sender.orders.pop_back() else { panic!("no frame was made") };
        frame
    };
    let deliver = |frame: &[u8]| pair.networks[0].lock().exchange.frame(frame);
    let first = next_frame();
    deliver(&[&[!first[0]], &first[1..]].concat());
    deliver(&first[..5]);
    assert!(echo.0.lock().unwrap().is_empty() && pair.fault().is_none());
    deliver(&first);
    deliver(next_frame().split_last().unwrap().1);
    assert_eq!(*echo.0.lock().unwrap(), [b"hello"]);
    assert!(pair.fault().unwrap().contains("cannot read"));
    assert_eq!(pair.networks[0].lock().exchange.landing([0, 1, 0], 1), None);
}

#[test]
fn only_silence_that_outlasts_a_question_is_a_fault() {
    let pair = Pair::new(3);
    pair.greet();
    for _ in 0..30 {
        pair.networks[0].lock().exchange.pass_second(8);
        pair.settle();
    }
    assert_eq!(pair.fault(), None);
    (0..9).for_each(|_| pair.networks[0].lock().exchange.pass_second(8));
    assert!(pair.fault().unwrap().starts_with(&format!("lost rank 1 on {}: no answer", process::host_name())));
}

#[test]
fn a_broken_line_is_a_fault_unless_the_other_side_has_stopped() {
    for has_stopped in [false, true] {
        let pair = Pair::new(4);
        pair.greet();
        if has_stopped {
            pair.networks[1].ask_for_receipts(true);
            pair.settle();
        }
        pair.networks[0].lock().exchange.broken(pair.lines[0], "reset");
        assert!(pair.networks[0].is_gone(&address(1)));
        assert_eq!(pair.fault().is_none(), has_stopped);
    }
}
