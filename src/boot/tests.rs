//! Frames and PMI's lines, sound and damaged.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use fastrand::Rng;

use super::codec::{self, Malformed};
use super::launcher::Launcher;
use super::pmi::Pmi;
use super::stall::{Item, Role, Stall};
use super::*;

fn samples() -> Vec<Message> {
    let awkward = OsStr::from_bytes(b"a \xff\n");
    let program = Program {
        path: awkward.into(),
        args: vec!["".into(), awkward.into()],
        count: 3,
        wdir: Some(awkward.into()),
        env: vec![("K".into(), "a=b".into())],
        ..Program::default()
    };
    let item = Item { role: Role::HoldsLock, context: 9, object: "w".into(), peer: Some((1, 2)), tag: None };
    vec![
        Message::Join { proc: 9, pid: 7, executable: "program".into() },
        Message::Welcome(Place { id: u64::MAX, nodes: Nodes::new([4, 4, 7]), ..Place::default() }),
        Message::Spawn { programs: vec![program; 2], parent_port: "p".into(), directory: awkward.into() },
        Message::Stalled(Stall { partners: vec![5], items: vec![item; 2], ..Stall::default() }),
        Message::Leave,
    ]
}

fn damage(random: &mut Rng, bytes: &mut Vec<u8>) {
    let at = random.usize(..bytes.len());
    let noise: Vec<u8> = (0..random.usize(..5)).map(|_| random.u8(..)).collect();
    bytes.splice(at..bytes.len().min(at + random.usize(..5)), noise);
}

#[test]
fn messages_survive_arriving_byte_by_byte() {
    let (mut received, mut messages) = (Vec::new(), Vec::<Message>::new());
    for byte in samples().iter().flat_map(codec::encode) {
        received.push(byte);
        messages.extend(codec::take::<Message>(&mut received).unwrap());
    }
    assert_eq!(messages, samples());
}

#[test]
fn a_frame_of_another_version_or_without_its_end_is_malformed() {
    for frame in samples().iter().map(codec::encode) {
        for at in [4, frame.len() - 1] {
            let mut frame = frame.clone();
            frame[at] += 1;
            assert_eq!(codec::take::<Message>(&mut frame), Err(Malformed));
        }
    }
}

#[test]
fn a_damaged_frame_is_refused_or_reads_as_some_message() {
    let (mut random, samples, mut refused) = (Rng::with_seed(1), samples(), 0);
    for sample in samples.iter().cycle().take(20_000) {
        let mut frame = codec::encode(sample);
        damage(&mut random, &mut frame);
        match codec::take::<Message>(&mut frame) {
            Ok(Some(message)) => assert_eq!(codec::take(&mut codec::encode(&message)), Ok(Some(message))),
            _ => refused += 1,
        }
    }
    assert!((10_000..20_000).contains(&refused), "{refused}");
}

/// Runs `client` against a launcher that gives each command the reply that `answer` has for it.
fn with_pmi<T>(mut answer: impl FnMut(&str) -> Vec<u8> + Send, client: impl FnOnce(&dyn Launcher) -> T) -> T {
    let (ours, theirs) = UnixStream::pair().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for (command, number) in BufReader::new(&theirs).lines().map_while(std::io::Result::ok).zip(0..) {
                let mut reply = if number < 2 { b"cmd=greeting kvsname=k".into() } else { answer(&command) };
                reply.retain(|&byte| byte != b'\n');
                _ = (&theirs).write_all(&[&reply[..], b"\n"].concat());
            }
        });
        client(&Pmi::connect(ours.into_raw_fd()).unwrap())
    })
}

#[test]
fn values_of_any_length_pass_through_pmi() {
    let mut store = std::collections::HashMap::new();
    let answer = |command: &str| {
        let (key, value) =
            command.split_once(" key=").map(|(_, rest)| rest.split_at(rest.find(' ').unwrap_or(rest.len()))).unwrap();
        assert!(value.len() < 1000);
        format!("cmd=result rc=0{}", store.entry(key.to_owned()).or_insert(value.to_owned())).into()
    };
    with_pmi(answer, |pmi| {
        for length in [0, 1, 447, 448, 449, 898, 5000] {
            let value: Vec<u8> = (0..length).map(|at| at as u8).collect();
            pmi.put_value(length, "key", &value).unwrap();
            assert_eq!(pmi.get_value::<Vec<u8>>(length, "key").unwrap(), value);
        }
    });
}

#[test]
fn a_damaged_pmi_reply_gives_an_error_or_a_value() {
    let mut random = Rng::with_seed(2);
    let answer = |_: &str| {
        let mut reply = b"cmd=get_result rc=0 msg=success value=070100000202".to_vec();
        damage(&mut random, &mut reply);
        reply
    };
    let read = with_pmi(answer, |pmi| (0..3000).filter(|_| pmi.get_value::<(u64, Nodes)>(0, "job").is_ok()).count());
    assert!((100..2900).contains(&read), "{read}");
}
