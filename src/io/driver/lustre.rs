//! Lustre, which is coherent, and deals a file's stripes out to its storage targets in turn.

use std::path::Path;

use super::interface::Driver;
use crate::io::options::{Striping, number, permissions};
use crate::object::Info;
use crate::platform::disk_file::DiskFile;
use crate::platform::lustre;

pub(super) struct Lustre;

impl Lustre {
    /// Only a file that has no layout yet can be given one. Returns whether this made the file.
    pub fn create(path: &Path, info: &Info) -> bool {
        let factor = number::<i16>(info, "striping_factor").filter(|&factor| factor >= -1).unwrap_or(0);
        let unit = number(info, "striping_unit").unwrap_or(0);
        (unit, factor) != (0, 0) && lustre::create_striped(path, permissions(info), unit, factor)
    }
}

impl Driver for Lustre {
    fn striping(&self, disk: &DiskFile) -> Option<Striping> {
        lustre::striping(disk).map(|(unit, factor)| Striping { unit, factor })
    }
}
