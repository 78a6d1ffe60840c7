/// Names a process, and says where any other process of its user finds its mailbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C)]
pub struct Address {
    pub job: u64,
    pub rank: u32,
    pub job_size: u32,
    /// The process that holds the job's shared file open, and as which descriptor.
    pub holder: u32,
    pub descriptor: i32,
}

impl Address {
    pub const BYTES: usize = size_of::<Self>();

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let words =
            [self.job as u32, (self.job >> 32) as u32, self.rank, self.job_size, self.holder, self.descriptor as u32];
        std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let [low, high, rank, job_size, holder, descriptor] =
            std::array::from_fn(|word| u32::from_le_bytes(std::array::from_fn(|at| bytes[4 * word + at])));
        Self { job: u64::from(high) << 32 | u64::from(low), rank, job_size, holder, descriptor: descriptor as i32 }
    }
}
