//! Whatever is typed, or arrives from another host, is understood or refused with a reason.

use fastrand::Rng;
use tercet::boot::codec;

use crate::layout::Layout;
use crate::node::{Launch, Slot};
use crate::options::Options;
use crate::placement::{Machine, Policy};
use crate::remote::frame::Frame;
use crate::{flags, hosts, text_file};

const NUMBERS: &str = "0 1 2 3 -1 007 1e9 1e-400 inf nan 4194305 2147483647 4294967296 99999999999999999999";
const NAMES: &str = "a b me@c localhost ::1 [::1] slots max_slots user binding core socket node ppr PE none tag dir é";

/// Numbers and names, joined by marks that mean something to a parser.
fn jumble(random: &mut Rng, marks: &str) -> String {
    let pieces: Vec<&str> = NUMBERS.split(' ').chain(NAMES.split(' ').cycle().take(40)).chain([""]).collect();
    let mut text = String::from(pieces[random.usize(..pieces.len())]);
    for _ in 0..random.usize(..4) {
        text.extend(random.choice(marks.chars().collect::<Vec<_>>()));
        text += pieces[random.usize(..pieces.len())];
    }
    text
}

#[test]
fn any_host_file_gives_names_that_are_safe_for_ssh_or_is_refused_by_line() {
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let text = jumble(&mut random, "::== \t\n\r#@[],-\u{feff}\u{a0}\0'\\");
        let text = text_file::decode(text.as_bytes());
        match hosts::parse_lines(&text) {
            Ok(hosts) => hosts.iter().for_each(|host| {
                accepted += 1;
                let login = host.login();
                assert!(!login.starts_with('-') && login.bytes().all(|byte| byte.is_ascii_graphic()), "{text:?}");
                assert_ne!(host.slots, Some(0), "{text:?}");
            }),
            Err(why) => assert!(why.starts_with("line ") || why == "no host is named", "{text:?}: {why}"),
        }
        assert!(text_file::words(&text).is_ok() || text.contains('\''), "{text:?}");
    }
    assert!(accepted > 500, "{accepted}");
}

#[test]
fn any_rank_file_pins_its_rank_or_is_refused() {
    let (mut random, mut pinned, policy) = (Rng::with_seed(4), 0, Policy::default());
    for _ in 0..5000 {
        let text = format!("rank 0={} slot={}", jumble(&mut random, "+n=: "), jumble(&mut random, "::;,-*"));
        match crate::rank_file::parse(&text, &[]).map(|mut entries| entries.remove(0).cores) {
            Ok(cores) => {
                let cpus = policy.pin(&cores.unwrap(), &Machine::this(&policy).unwrap());
                pinned += cpus.inspect(|cpus| assert!(!cpus.is_empty(), "{text}")).iter().count();
            }
            Err(why) => assert!(why.starts_with("line 1: "), "{text}: {why}"),
        }
    }
    assert!(pinned > 0);
}

#[test]
fn any_command_line_places_every_rank_or_is_refused() {
    let (mut random, mut accepted) = (Rng::with_seed(2), 0);
    let names: Vec<&str> = flags::spellings().map(|(name, _)| name).collect();
    for _ in 0..20_000 {
        let mut words = Vec::new();
        for _ in 0..random.usize(1..4) {
            words.push(names[random.usize(..names.len())].into());
            words.extend(random.bool().then(|| jumble(&mut random, ":::,,=+-")));
        }
        words.push("program".to_owned());
        let Ok(mut options) = Options::parse(words.iter().map(Into::into)) else { continue };
        let Some(layout) = options.answer.is_none().then(|| Layout::settle(&mut options).ok()).flatten() else {
            continue;
        };
        let ranks: usize = options.apps.iter().map(|app| app.program.count as usize).sum();
        assert!(ranks > 0 && layout.host_of_rank.len() == ranks, "{words:?}");
        let policy = Policy::from_flags(&options.placement).unwrap();
        if let Ok(shares) = Machine::this(&policy).and_then(|machine| policy.place(ranks.min(9), &machine)) {
            assert!(shares.iter().all(|cpus| !cpus.is_empty()), "{words:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "{accepted}");
    assert!(["-", "--=1", "---n"].iter().all(|word| Options::parse([word, "1", "program"].map(Into::into)).is_err()));
}

#[test]
fn a_damaged_frame_is_refused_or_reads_as_some_frame() {
    let apps = Options::parse("-n 2 -x A=b --abi mpich a b : c".split(' ').map(Into::into)).unwrap().apps;
    let start =
        Frame::Start(Launch { apps, slots: vec![Slot { proc: 300, rank: 1, ..Slot::default() }], ..Launch::default() });
    let (mut random, sound, mut refused) = (Rng::with_seed(3), codec::encode(&start), 0);
    assert_eq!(codec::take(&mut sound.clone()), Ok(Some(start)));
    for _ in 0..10_000 {
        let mut bytes = sound.clone();
        (0..random.usize(1..4)).for_each(|_| bytes[random.usize(..sound.len())] = random.u8(..));
        match codec::take::<Frame>(&mut bytes) {
            Ok(Some(read)) => assert_eq!(codec::take(&mut codec::encode(&read)), Ok(Some(read))),
            _ => refused += 1,
        }
    }
    assert!((5000..10_000).contains(&refused), "{refused}");
}
