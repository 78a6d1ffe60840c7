//! A carrier within one process, which delays and reorders frames as a seed says.

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::carrier::{Arrivals, Carrier, Waybill};
use super::{Directory, Line, Network};
use crate::error::Result;
use crate::transport::Address;

enum Parcel {
    Frame(Vec<u8>),
    Piece(Waybill, Vec<u8>),
}

#[derive(Default)]
struct Stop {
    card: Vec<u8>,
    parcels: Vec<Parcel>,
}

/// What joins the ranks of a simulated job.
pub struct Fabric {
    stops: Vec<Mutex<Stop>>,
    seed: u64,
}

impl Fabric {
    pub fn new(ranks: u32, seed: u64) -> Arc<Self> {
        Arc::new(Self { stops: (0..ranks).map(|_| Mutex::default()).collect(), seed })
    }

    fn stop(&self, rank: u32) -> MutexGuard<'_, Stop> {
        self.stops[rank as usize].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A rank's network. It has no keeper, so it moves only when polled.
    pub fn join(self: &Arc<Self>, address: Address) -> Arc<Network> {
        let dice = self.seed ^ u64::from(address.rank) << 32;
        let port = Port { fabric: self.clone(), rank: address.rank, lines: FxHashMap::default(), dice };
        let network = Network::new(address, Box::new(port), self.clone());
        self.stop(address.rank).card = network.card();
        Arc::new(network)
    }

    /// Whether nothing is on its way.
    pub fn is_quiet(&self) -> bool {
        (0..self.stops.len() as u32).all(|rank| self.stop(rank).parcels.is_empty())
    }
}

impl Directory for Fabric {
    fn look_up(&self, rank: u32) -> Result<Vec<u8>> {
        Ok(self.stop(rank).card.clone())
    }

    fn abort(&self, why: &str) -> ! {
        panic!("{why}")
    }
}

struct Port {
    fabric: Arc<Fabric>,
    rank: u32,
    /// The rank at the other end of each.
    lines: FxHashMap<Line, u32>,
    dice: u64,
}

impl Port {
    fn mail(&self, line: Line, parcel: Parcel) {
        self.lines.get(&line).inspect(|&&rank| self.fabric.stop(rank).parcels.push(parcel));
    }
}

impl Carrier for Port {
    fn address(&self) -> Vec<u8> {
        self.rank.to_le_bytes().into()
    }

    fn connect(&mut self, line: Line, address: &[u8]) {
        self.lines.extend(address.first_chunk().map(|rank| (line, u32::from_le_bytes(*rank))));
    }

    fn send(&mut self, line: Line, frame: Vec<u8>) -> Option<Vec<u8>> {
        self.mail(line, Parcel::Frame(frame));
        None
    }

    unsafe fn send_in_place(&mut self, line: Line, [key, number, start]: Waybill, from: *const u8, bytes: usize) {
        const PIECE: usize = 100_000;
        // SAFETY: the caller's promise.
        let pieces = unsafe { std::slice::from_raw_parts(from, bytes) }.chunks(PIECE);
        for (offset, piece) in (start..).step_by(PIECE).zip(pieces) {
            self.mail(line, Parcel::Piece([key, number, offset], piece.into()));
        }
    }

    fn unsent(&self, _: Line) -> usize {
        0
    }

    fn close(&mut self, line: Line, _: bool) {
        self.lines.remove(&line);
    }

    fn is_idle(&self) -> bool {
        true
    }

    fn progress(&mut self, arrivals: &mut (dyn Arrivals + 'static)) -> bool {
        let is_due = |_: &mut Parcel| {
            self.dice = self.dice.wrapping_mul(6364136223846793005).wrapping_add(1);
            self.dice >> 62 != 0
        };
        let due: Vec<_> = self.fabric.stop(self.rank).parcels.extract_if(.., is_due).collect();
        for parcel in &due {
            match parcel {
                Parcel::Frame(frame) => arrivals.frame(frame),
                Parcel::Piece(waybill, piece) => {
                    if let Some(to) = arrivals.landing(*waybill, piece.len()) {
                        // SAFETY: a landing has room for the piece.
                        unsafe { to.copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
                        arrivals.landed(*waybill, piece.len());
                    }
                }
            }
        }
        !due.is_empty()
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }
}
