//! Connections between two processes' networks, over the simulated transport.

use std::sync::{Arc, Mutex};

use super::connection::WINDOW;
use super::connections::Order;
use super::frame::Sort;
use super::*;
use crate::boot::Nodes;
use crate::platform::memory_file::MemoryFile;
use crate::transport::interface::Arrivals;
use crate::transport::shm::Segment;
use crate::transport::sim::{Fabric, Topology};
use crate::transport::{Label, PacketReceiver, PacketSender};

fn address(rank: u32) -> Address {
    Address { job: 7, rank, job_size: 2, ..Address::default() }
}

struct Pair {
    fabric: Arc<Fabric>,
    networks: [Arc<Network>; 2],
    /// Each one's connection to the other.
    ids: [ConnectionId; 2],
}

impl Pair {
    fn new(seed: u64) -> Self {
        let fabric = Fabric::new(2, Topology::of(Nodes::new([0, 1])), &[], seed);
        let networks = [0, 1].map(|rank| fabric.join(address(rank)));
        for (rank, network) in (0..).zip(&networks) {
            let segment = Segment::open(address(rank), MemoryFile::create(c"test").unwrap().into(), 1, true).unwrap();
            network.attend(vec![segment.control.clone()]);
        }
        let ids = [0, 1].map(|rank| networks[rank].connection_to(&address(1 - rank as u32)).unwrap());
        Self { fabric, networks, ids }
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
        self.networks[0].post(|post| post.send(self.ids[0], &[]));
        self.settle();
    }

    fn fault(&self) -> Option<String> {
        self.networks[0].lock().connections.failures.first().map(|failure| failure.cause.clone())
    }
}

/// Keeps what it gets, and sends back any message that begins with a 1.
#[derive(Default)]
struct Echo(Mutex<Vec<Vec<u8>>>);

impl Handler for Echo {
    fn handle(&self, from: ConnectionId, message: &[u8], post: &mut ActiveMessages) {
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
        let lengths = [0, 3, 8, 5000, LARGEST_ACTIVE_MESSAGE - 1];
        let bodies: Vec<_> = (0..50).map(|number| vec![number; random.choice(lengths).unwrap()]).collect();
        bodies.iter().for_each(|body| pair.networks[0].post(|post| post.send(pair.ids[0], &[&[1], body])));
        pair.settle();
        assert!(echo.0.lock().unwrap().iter().map(|answer| &answer[1..]).eq(bodies.iter().map(Vec::as_slice)));
    }
}

#[test]
fn a_sender_stops_at_the_window_until_its_packets_are_read() {
    let pair = Pair::new(1);
    let mut sender = NetworkSender::new(pair.networks[0].clone(), pair.ids[0]);
    let mut send = |tag| sender.try_send(Label { tag, ..Label::default() }, &[1, 2, 3, 4], 0, |_| ());
    let sent = (0..).take_while(|&tag| send(tag)).count() as i32;
    assert_eq!(sent as u32, WINDOW / 64);
    pair.settle();
    assert!(!send(sent));
    let (mut receiver, mut tags) = (NetworkReceiver::new(pair.ids[1]), Vec::new());
    while receiver.refill(&pair.networks[1]) {
        let packet = receiver.peek().unwrap();
        assert_eq!(packet.words(), [1, 2, 3, 4]);
        tags.push(packet.label.tag);
        receiver.consume(packet);
    }
    assert!(tags.into_iter().eq(0..sent));
    pair.settle();
    assert!(send(sent));
}

#[test]
fn corked_packets_share_a_frame_which_leaves_with_the_cork() {
    let pair = Pair::new(1);
    pair.greet();
    let mut sender = NetworkSender::new(pair.networks[0].clone(), pair.ids[0]);
    let frames = || pair.networks[0].lock().connections.at(pair.ids[0]).frames_sent;
    let (before, cork) = (frames(), pair.networks[0].cork());
    assert!((0..5).all(|tag| sender.try_send(Label { tag, ..Label::default() }, &[1], 0, |_| ())));
    assert_eq!(frames(), before);
    drop(cork);
    assert_eq!(frames(), before + 1);
}

/// The owner is told without another frame, and a receipt that it asks for then covers the data.
#[test]
fn a_get_ends_at_its_owner_once_the_data_has_left() {
    for seed in 0..40 {
        let (pair, data, mut copy) = (Pair::new(seed), vec![seed as u8 + 1; 250_000], vec![0; 250_000]);
        let ([reader, owner], end) = (&pair.networks, (Label { tag: 9, ..Label::default() }, 77));
        // SAFETY: both vectors outlast the get.
        let get = unsafe { reader.get(pair.ids[0], data.as_ptr() as usize, copy.as_mut_ptr(), data.len(), end) };
        let mut receiver = NetworkReceiver::new(pair.ids[1]);
        (0..3).for_each(|_| _ = owner.poll(|_, _| ()));
        assert!(receiver.refill(owner) && !get.is_complete());
        assert!(receiver.peek().is_some_and(|packet| (packet.label.tag, packet.word()) == (9, 77)));
        let answers_due = |reader: &Network| reader.lock().connections.receipts_owed.len();
        reader.lock().connections.owe_receipt(pair.ids[0], Question::Receipt);
        assert_eq!(answers_due(reader), 1);
        pair.settle();
        assert!(get.is_complete() && copy == data && answers_due(reader) == 0);
    }
}

#[test]
fn frames_with_another_key_or_damaged_records_are_not_acted_on() {
    let (pair, echo) = (Pair::new(2), Arc::new(Echo::default()));
    pair.networks[0].serve(Some(echo.clone()));
    pair.networks[1].post(|post| post.0.open(pair.ids[1]));
    pair.settle();
    let sender = &mut pair.networks[1].lock().connections;
    let mut next_frame = || {
        ActiveMessages(sender).send(pair.ids[1], &[b"hello"]);
        sender.seal(pair.ids[1]);
        let Some((_, Order::Send(frame))) = sender.orders.pop_back() else { panic!("no frame was made") };
        frame
    };
    let deliver = |frame: &[u8]| pair.networks[0].lock().connections.frame(frame);
    let first = next_frame();
    deliver(&[&[!first[0]], &first[1..]].concat());
    deliver(&first[..5]);
    assert!(echo.0.lock().unwrap().is_empty() && pair.fault().is_none());
    deliver(&first);
    deliver(next_frame().split_last().unwrap().1);
    assert_eq!(*echo.0.lock().unwrap(), [b"hello"]);
    assert!(pair.fault().unwrap().contains("cannot read"));
    assert_eq!(pair.networks[0].lock().connections.get_target([0, 1, 0], 1), None);
}

#[test]
fn only_silence_that_outlasts_a_question_is_a_fault() {
    let pair = Pair::new(3);
    pair.greet();
    for _ in 0..30 {
        pair.networks[0].lock().connections.pass_second(8);
        pair.settle();
    }
    assert_eq!(pair.fault(), None);
    (0..9).for_each(|_| pair.networks[0].lock().connections.pass_second(8));
    assert!(pair.fault().unwrap().starts_with(&format!("lost rank 1 on {}: no answer", process::host_name())));
}

#[test]
fn a_broken_connection_is_a_fault_unless_the_other_side_has_stopped() {
    for has_stopped in [false, true] {
        let pair = Pair::new(4);
        pair.greet();
        if has_stopped {
            pair.networks[1].ask_for_receipts(true);
            pair.settle();
        }
        pair.networks[0].lock().connections.broken(pair.ids[0], "reset");
        assert!(pair.networks[0].is_gone(&address(1)));
        assert_eq!(pair.fault().is_none(), has_stopped);
    }
}

/// Frames with the right key, whose records are damaged at random, are read or refused but never panic.
#[test]
fn fuzzed_frames_do_no_harm() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let pair = Pair::new(5);
        pair.networks[0].serve(Some(Arc::new(Echo::default())));
        // With no engine, a get reads no memory.
        pair.networks[0].attend(Vec::new());
        pair.networks[1].post(|post| post.0.open(pair.ids[1]));
        pair.settle();
        let mut frame = {
            let (sender, id) = (&mut pair.networks[1].lock().connections, pair.ids[1]);
            sender.append(id, Sort::Packet, &frame::label_words(Label::default(), 1), 16, |it| {
                _ = it.write_copy_of_slice(&[1; 16])
            });
            ActiveMessages(sender).send(id, &[&[1; 9]]);
            [Sort::Get, Sort::Ping, Sort::Pong, Sort::Leave].into_iter().for_each(|sort| sender.say(id, sort, &[1; 7]));
            sender.seal(id);
            let Some((_, Order::Send(frame))) = sender.orders.pop_back() else { panic!("no frame was made") };
            frame
        };
        let length = frame.len();
        (0..random.usize(1..6))
            .for_each(|_| frame[random.usize(frame::HEADER_BYTES..length)] = random.u8(..) >> random.u8(..8));
        frame.truncate(length - random.usize(..2) * random.usize(..length));
        pair.networks[0].lock().connections.frame(&frame);
        let mut receiver = NetworkReceiver::new(pair.ids[0]);
        while receiver.refill(&pair.networks[0]) {
            let packet = receiver.peek().unwrap();
            assert!(packet.bytes().len() < length);
            receiver.consume(packet);
        }
    }
}

/// Rank 1 closes at a random moment, whether or not it has heard of the connection, and goes on with a new transport.
#[test]
fn messages_to_a_rank_that_changes_its_transport_are_handled_once_and_in_order() {
    for seed in 0..200 {
        let (pair, echo, mut random) = (Pair::new(seed), Arc::new(Echo::default()), fastrand::Rng::with_seed(seed));
        pair.networks[1].serve(Some(echo.clone()));
        pair.networks.iter().for_each(|network| network.lock().connections.ranks_move = true);
        for number in 2..30 {
            pair.networks[0].post(|post| post.send(pair.ids[0], &[&[number]]));
            (0..random.usize(..3)).for_each(|_| _ = random.choice(&pair.networks).unwrap().poll(|_, _| ()));
            if random.u8(..6) > 0 {
                continue;
            }
            while !pair.networks[1].lock().leave_all() {
                pair.networks.iter().for_each(|network| _ = network.poll(|_, _| ()));
                pair.networks[0].post(|post| post.send(pair.ids[0], &[]));
            }
            let mut connections = pair.networks[1].lock().take_connections();
            // What comes now finds nobody.
            pair.settle();
            connections.network_address.transport = pair.networks[1].lock().transport.address();
            connections.handler = Some(echo.clone());
            let theirs = connections.network_address.clone();
            pair.networks[1].lock().connections = connections;
            pair.networks[0].lock().connections.on_lookup(pair.ids[0], address(1), Some(theirs));
        }
        pair.settle();
        assert_eq!(echo.0.lock().unwrap().concat(), Vec::from_iter(2..30), "seed {seed}");
    }
}
