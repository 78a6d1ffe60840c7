//! Short texts that any process of the same user can find by a title, with no daemon and no file to clean up.
//!
//! A notice is served on an abstract socket that is named after its title, and goes when the process that posted it does.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::file_server::{self, FileServer};
use super::memory_file::MemoryFile;
use super::{clock, process};

pub struct Notice {
    _server: FileServer,
}

impl Notice {
    pub fn post(title: &str, text: &[u8]) -> io::Result<Self> {
        let file = MemoryFile::create(c"tercet-notice")?;
        file.as_file().write_all(text)?;
        let name = format!("{title}-{:020}-{:x}", clock::now().as_nanos(), process::random());
        let server = FileServer::bind(&name, file.into())?;
        server.serve_in_background().map(|()| Self { _server: server })
    }

    /// The texts under `title`, the newest first.
    pub fn read_all(title: &str) -> io::Result<Vec<Vec<u8>>> {
        let (sockets, prefix) = (std::fs::read("/proc/net/unix")?, format!("{title}-"));
        let sockets = String::from_utf8_lossy(&sockets);
        let names = sockets.lines().filter_map(|line| Some(line.rsplit_once(" @")?.1));
        let names: BTreeSet<_> = names.filter(|name| name.starts_with(&prefix)).collect();
        let read = |file: MemoryFile| {
            let mut text = vec![0; file.size()? as usize];
            file.as_file().read_exact_at(&mut text, 0).map(|()| text)
        };
        names.into_iter().rev().filter_map(|name| file_server::fetch(name).ok()).map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_are_found_until_they_are_dropped() {
        let title = format!("tercet-test-{}", process::random());
        let notices = [b"old", b"new"].map(|text| Notice::post(&title, text).unwrap());
        assert_eq!(Notice::read_all(&title).unwrap(), [b"new", b"old"]);
        drop(notices);
        assert!(Notice::read_all(&title).unwrap().is_empty());
    }
}
