use crate::boot::Nodes;

/// Names a set of processes that can share memory. Every process gives a set the same name.
///
/// The nodes of a job that spans several are that job's alone: other jobs reach it through the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[repr(transparent)]
pub struct Node(pub u64);

/// Names a process, and says where any other process of its user and node finds its segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub struct Address {
    pub job: u64,
    pub rank: u32,
    pub job_size: u32,
    pub node: Node,
}

impl Address {
    /// The address of a rank of the same job, whose ranks are placed as `nodes` says.
    pub fn sibling(self, rank: u32, nodes: &Nodes) -> Self {
        if !nodes.are_several() {
            return Self { rank, ..self };
        }
        Self { rank, node: Node(self.job.wrapping_add(nodes.of(rank).into())), ..self }
    }

    /// Where the process gives its segment to other jobs.
    pub fn socket_name(&self) -> String {
        format!("tercet-segment-{:016x}-{}", self.job, self.rank)
    }
}
