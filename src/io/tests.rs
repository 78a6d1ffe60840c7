//! Random interleaved views on simulated ranks, against a file built byte by byte.

use fastrand::Rng;

use super::*;
use crate::comm::Communicator;
use crate::datatype::tests::Memory;
use crate::datatype::{Lengths, Predefined, Recipe, Unit};
use crate::p2p::Endpoint;
use crate::progress::until;
use crate::simulator;

const UNTOUCHED: u8 = 0xff;
const DISPLACEMENT: usize = 5;

/// Who owns each byte of a tile: a rank, or nobody if the number is too high.
fn random_owners(random: &mut Rng, ranks: u32) -> Vec<u32> {
    (0..random.usize(1..30)).flat_map(|_| vec![random.u32(..=ranks); random.usize(1..20)]).collect()
}

fn view_of(owners: &[u32], rank: u32) -> NewView {
    let etype = Datatype::from(Predefined::Byte);
    let displacements = (0..).zip(owners).filter(|&(_, &owner)| owner == rank).map(|(at, _)| at).collect();
    let owned = Recipe::Indexed { lengths: Lengths::Same(1), displacements, unit: Unit::Bytes, of: etype.clone() };
    let tile = Recipe::Resized { lower_bound: 0, extent: owners.len() as isize, of: Datatype::new(owned).unwrap() };
    let filetype = Datatype::new(tile).unwrap();
    NewView { displacement: Some(DISPLACEMENT), etype, filetype, representation: Representation::Native }
}

fn memory(bytes: &[u8], scattered: bool) -> Memory {
    let spaced = Recipe::Resized { lower_bound: 0, extent: 1 + isize::from(scattered), of: Predefined::Byte.into() };
    let memory = Memory::new(bytes.len(), &Datatype::new(spaced).unwrap());
    memory.buffer().fill_from(bytes);
    memory
}

fn check(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (ranks, size, scattered) = (random.u32(1..7), random.usize(..1500), random.bool());
    let owners = &random_owners(&mut random, ranks);
    let owner_at = |offset: usize| offset.checked_sub(DISPLACEMENT).map_or(ranks, |at| owners[at % owners.len()]);
    let expected: &Vec<u8> =
        &(0..size).map(|at| if owner_at(at) < ranks { random.u8(..) } else { UNTOUCHED }).collect();
    let mut info = Info::default();
    info.set("collective_buffering", ["true", "false", "automatic"][random.usize(..3)]);
    info.set("cb_buffer_size", random.usize(40..400).to_string());
    info.set("cb_nodes", random.u32(1..=ranks).to_string());
    if random.bool() {
        info.set("striping_unit", random.usize(30..200).to_string());
    }
    let info = &info;
    let path = &std::env::temp_dir().join(format!("tercet-io-test-{}-{seed}", std::process::id()));
    std::fs::write(path, vec![UNTOUCHED; size]).unwrap();

    simulator::run(ranks, seed, |endpoint: Shared<Endpoint>| async move {
        let team = Communicator::world(&endpoint).private_team();
        let (rank, mode) = (team.rank(), Mode::new([Flag::ReadWrite, Flag::DeleteOnClose]).unwrap());
        let file = Shared::new(File::open(team, &Host::new(&endpoint), Ok((path, mode, info.clone()))).await.unwrap());
        file.set_view(Ok(view_of(owners, rank))).await.unwrap();
        let mine: Vec<u8> = (0..size).filter(|&at| owner_at(at) == rank).map(|at| expected[at]).collect();

        // Both halves are under way at once.
        let source = memory(&mine, scattered);
        let half = mine.len() / 2;
        let write = |first, count| {
            File::access_together(
                &file,
                Direction::Write,
                Start::OwnPointer,
                Ok(source.buffer().elements(first, count)),
                first == 0,
            )
        };
        let (first, second) = (endpoint.spawn(write(0, half)), write(half, mine.len() - half));
        assert_eq!(
            (second.await.unwrap().bytes, until(|| first.outcome()).await.status.bytes),
            (mine.len() - half, half)
        );
        assert_eq!(&std::fs::read(path).unwrap(), expected, "seed {seed}");

        let target = memory(&vec![7; mine.len() + 9], scattered);
        let read = File::access_together(&file, Direction::Read, Start::Offset(0), Ok(target.buffer().clone()), false);
        assert_eq!(read.await.unwrap().bytes, mine.len(), "seed {seed}");
        assert_eq!(target.buffer().to_vec(), [&mine[..], &[7; 9]].concat(), "seed {seed}");
        file.seek(0, Whence::End).unwrap();
        assert_eq!(file.position().unwrap(), mine.len());
        file.close().await.unwrap();
    });
    assert!(!path.exists());
}

#[test]
fn collective_access_writes_exactly_its_bytes_and_reads_up_to_the_end() {
    (0..60).for_each(check);
}
