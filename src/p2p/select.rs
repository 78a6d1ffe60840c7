//! The one place that chooses how a message travels.

use super::message::Rts;
use super::packet::Lane;
use crate::config;
use crate::datatype::Buffer;
use crate::group::Peer;
use crate::platform::cpu_profile::CpuProfile;
use crate::transport::{Abilities, LARGEST_EAGER_CELL, PacketSender, Transports};

/// A message up to this size is one packet; every ring takes that. So is a longer one that finds an eager cell.
const WHOLE_LIMIT: usize = 4096;
const LARGEST_PART: usize = 32 << 10;
/// With its headers, it fits one of the kernel's buffers for TCP.
const LARGEST_NETWORK_PART: usize = 63 << 10;
/// Up to these lengths, a copy too many at the receiver now and then costs less than a rendezvous each time.
const LONGEST_INTO_FREE_RING: usize = 256 << 10;
const LONGEST_THROUGH_KERNEL: usize = 128 << 10;
/// With so many posted, the peers have probably posted theirs too, and long messages flow both ways.
const RECEIVES_OF_AN_EXCHANGE: usize = 3;
/// Past this, the turns on a core that a pipeline needs cost more than the kernel's page-by-page copy.
const PIPELINING_RANKS_PER_CORE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Not done until a receive has matched.
    Synchronous,
}

/// What the sender does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    /// One packet, written in the call itself if there is space and credit.
    Inject,
    /// Several packets, without waiting for the receive.
    Eager,
    /// The same, but mostly as the peer's own parts bring eager cells.
    Traded,
    /// The envelope alone, until the receiver chooses a [`DataPath`].
    Rendezvous,
}

/// How the data of a rendezvous moves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DataPath {
    /// In packets, which one side writes while the other reads.
    Pipeline,
    /// The receiver maps the sender's shared heap.
    Mapped,
    CrossMemory,
    /// The receiver maps the sender's device memory, and its own device copies.
    Ipc,
    /// The network moves it from buffer to buffer.
    Get,
}

/// False if `TERCET_PROTOCOL` wants a rendezvous for everything.
pub(super) fn is_eager_allowed() -> bool {
    matches!(config::PROTOCOL.choice(), "auto" | "eager")
}

/// Whether a send is part of an exchange, with so many receives `posted` beside it. One is enough in a collective.
pub(super) fn is_exchange(lane: Lane, posted: usize) -> bool {
    posted >= if lane == Lane::Internal { 1 } else { RECEIVES_OF_AN_EXCHANGE }
}

/// What a ring has for a long message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Space {
    TooLittle,
    Enough,
    /// As fast as the peer's messages come.
    InExchange,
}

/// What a message goes by.
#[derive(Clone, Copy)]
pub(super) enum Way<'a> {
    /// With a function that tells how so many bytes could leave.
    Ring(&'a dyn Fn(usize) -> Space),
    Network(&'a Abilities),
    /// One that is never worth more than the shortest lengths.
    Other,
}

#[inline]
pub(super) fn protocol(bytes: usize, mode: Mode, way: Way) -> Protocol {
    let mut is_eager = bytes as u64 <= config::EAGER_LIMIT.get() || config::PROTOCOL.choice() == "eager";
    if !is_eager && !config::EAGER_LIMIT.is_given() && is_eager_allowed() {
        is_eager = match way {
            Way::Ring(space) if bytes <= LONGEST_INTO_FREE_RING && mode == Mode::Standard => match space(bytes) {
                Space::InExchange => return Protocol::Traded,
                space => space == Space::Enough,
            },
            Way::Network(abilities) => bytes <= LONGEST_THROUGH_KERNEL && abilities.uses_kernel,
            _ => false,
        };
    }
    let is_whole = bytes <= WHOLE_LIMIT || matches!(way, Way::Network(abilities) if bytes <= abilities.largest_payload);
    match (mode, is_whole) {
        _ if !is_eager || !is_eager_allowed() => Protocol::Rendezvous,
        (Mode::Standard, true) => Protocol::Inject,
        (Mode::Standard, false) | (Mode::Synchronous, true) => Protocol::Eager,
        (Mode::Synchronous, false) => Protocol::Rendezvous,
    }
}

/// Whether a message could be one packet in a ring: if it is short, or if [`fits_one_packet`] finds an eager cell.
#[inline(always)]
pub(super) fn may_inject(bytes: usize, mode: Mode) -> bool {
    mode == Mode::Standard
        && (bytes <= WHOLE_LIMIT || bytes <= LARGEST_EAGER_CELL.min(config::EAGER_LIMIT.get() as usize))
}

#[inline(always)]
pub(super) fn fits_one_packet(sender: &impl PacketSender, bytes: usize) -> bool {
    bytes <= WHOLE_LIMIT || sender.has_eager_cell(bytes)
}

/// In a ring, small enough that the receiver copies one part out while the sender copies the next in.
pub(super) fn part_bytes<S: PacketSender>(sender: &S, total: usize) -> usize {
    let part = match total {
        _ if S::IS_COSTLY && total <= sender.largest_payload() => total,
        _ if S::IS_COSTLY => LARGEST_NETWORK_PART,
        _ if total >= 3 * LARGEST_PART || sender.has_late_reader() => LARGEST_PART,
        _ => (total / 4).next_multiple_of(1024).clamp(WHOLE_LIMIT, LARGEST_PART / 2),
    };
    part.min(sender.largest_payload())
}

pub(super) fn suits_pipeline(sender: &impl PacketSender) -> bool {
    sender.largest_payload() >= LARGEST_PART / 2
}

/// What the receiver's choice depends on besides the message.
pub(super) struct Policy {
    /// Two cores that stream through a ring which stays in cache beat the kernel's page-by-page copy, up to here.
    pipelines_below: usize,
    /// Whether others are invited to write into this process.
    pub takes_help: bool,
}

impl Policy {
    pub fn new(ranks_per_core: u32) -> Self {
        // Valgrind cannot see another process's writes, and would call the data uninitialised.
        let is_under_valgrind =
            std::env::var_os("LD_PRELOAD").is_some_and(|it| it.to_string_lossy().contains("vgpreload"));
        let takes_help = ranks_per_core == 1 && !is_under_valgrind;
        let pipelines_below = match ranks_per_core {
            _ if config::PROTOCOL.choice() == "single-copy" => 0,
            _ if takes_help => CpuProfile::this().long_message(),
            ..=PIPELINING_RANKS_PER_CORE => usize::MAX,
            _ => 0,
        };
        Self { pipelines_below, takes_help }
    }

    /// For `bytes` of a message, into `buffer`.
    pub fn data_path(
        &self, transports: &Transports, sender: Peer, rts: &Rts, buffer: &Buffer, bytes: usize,
    ) -> DataPath {
        if rts.export.is_some() && buffer.is_on_device() && config::PROTOCOL.choice() != "pipeline" {
            return DataPath::Ipc;
        }
        if buffer.contiguous().is_none() || rts.address == 0 || config::PROTOCOL.choice() == "pipeline" {
            return DataPath::Pipeline;
        }
        if transports.is_remote(sender) {
            let has_zero_copy = transports.running_network().is_some_and(|network| network.abilities.has_zero_copy);
            return if has_zero_copy { DataPath::Get } else { DataPath::Pipeline };
        }
        // An oversubscribed sender may need this very core.
        let patience = if self.takes_help { bytes } else { 0 };
        let is_attentive =
            || transports.control_block_of(sender).is_some_and(|it| it.is_attentive(transports.control(), patience));
        if (rts.suits_pipeline && bytes < self.pipelines_below && is_attentive())
            || !transports.single_copy_with(sender)
        {
            DataPath::Pipeline
        } else if rts.place.is_somewhere() {
            DataPath::Mapped
        } else {
            DataPath::CrossMemory
        }
    }
}

/// The choices under the present settings, for `tercet info`.
pub fn describe() -> String {
    let mut lengths = vec![0, WHOLE_LIMIT + 1, config::EAGER_LIMIT.get().saturating_add(1) as usize];
    lengths.sort_unstable();
    lengths.dedup_by_key(|bytes| protocol(*bytes, Mode::Standard, Way::Other));
    let row = |bytes: usize| {
        let name = match protocol(bytes, Mode::Standard, Way::Other) {
            Protocol::Inject => "one packet",
            Protocol::Eager | Protocol::Traded => "eager, in parts",
            Protocol::Rendezvous => "rendezvous",
        };
        format!("  from {bytes} bytes: {name}\n")
    };
    let pipelined = match Policy::new(1).pipelines_below {
        usize::MAX => "its sender is in MPI".into(),
        bytes => format!("its sender is in MPI and it is below {bytes} bytes"),
    };
    let stretch = format!("  up to {LONGEST_INTO_FREE_RING} bytes: eager if the ring has space for all of it\n");
    let is_stretched = protocol(LONGEST_INTO_FREE_RING, Mode::Standard, Way::Ring(&|_| Space::Enough))
        != protocol(LONGEST_INTO_FREE_RING, Mode::Standard, Way::Other);
    format!(
        "Messages on a node, with the CPU profile {:?}\n{}  A rendezvous is pipelined if it is strided, or on a node if {pipelined}.\n  \
         Otherwise it is copied once: from the mapped heap, by cross-memory attach, or by the network.\n  \
         Between GPUs of a node it is copied once if the sender's data is contiguous; other GPU data is pipelined.\n",
        CpuProfile::this(),
        lengths.into_iter().map(row).chain(is_stretched.then_some(stretch)).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_eager_for_longer_where_a_handshake_is_dear() {
        let network = |uses_kernel| Abilities { largest_payload: 64 << 10, uses_kernel, ..Default::default() };
        let (tcp, rdma) = (network(true), network(false));
        let ways = [
            Way::Ring(&|_| Space::Enough),
            Way::Ring(&|_| Space::TooLittle),
            Way::Ring(&|_| Space::InExchange),
            Way::Network(&tcp),
            Way::Network(&rdma),
            Way::Other,
        ];
        let letters =
            |kib: usize, mode| ways.map(|way| ["i", "e", "t", "r"][protocol(kib << 10, mode, way) as usize]).concat();
        assert_eq!(
            [4, 64, 128, 256, 257].map(|kib| letters(kib, Mode::Standard)),
            ["iiiiii", "eeeiie", "erterr", "ertrrr", "rrrrrr"]
        );
        assert_eq!([4, 64, 128].map(|kib| letters(kib, Mode::Synchronous)), ["eeeeee", "rrreer", "rrrrrr"]);
    }
}
