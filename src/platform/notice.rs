//! Short texts that any process of the same user can find by a title, with no server and no file to clean up.
//!
//! A notice is a memory file named after its title. Readers find it among the descriptors in /proc, which the kernel
//! shows to their owner only, and it goes when the process that posted it does.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::memory_file::MemoryFile;
use super::process;

pub struct Notice(File);

impl Notice {
    pub fn post(title: &str, text: &[u8]) -> io::Result<Self> {
        let mut file = File::from(MemoryFile::create(&CString::new(title)?)?);
        file.write_all(text)?;
        Ok(Self(file))
    }

    /// The texts under `title`, the newest first.
    pub fn read_all(title: &str) -> io::Result<Vec<Vec<u8>>> {
        let link = PathBuf::from(format!("/memfd:{title} (deleted)"));
        let ours = |entry: &fs::DirEntry| entry.metadata().is_ok_and(|facts| facts.uid() == process::user());
        let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        let processes = fs::read_dir("/proc")?.flatten().filter(is_process).filter(ours);
        let descriptors = processes.flat_map(|process| fs::read_dir(process.path().join("fd"))).flatten().flatten();
        let mut found: Vec<_> = descriptors
            .map(|descriptor| descriptor.path())
            .filter(|path| fs::read_link(path).is_ok_and(|target| target == link))
            .filter_map(|path| Some((fs::metadata(&path).ok()?.modified().ok()?, fs::read(&path).ok()?)))
            .filter(|(_, text)| !text.is_empty())
            .collect();
        found.sort();
        Ok(found.into_iter().rev().map(|(_, text)| text).collect())
    }
}

impl Drop for Notice {
    /// A forked child may still hold the file, so closing it is not enough.
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_found_until_it_is_dropped() {
        let title = format!("tercet-test-{}", std::process::id());
        let notice = Notice::post(&title, b"text").unwrap();
        let _inherited = notice.0.try_clone().unwrap();
        assert_eq!(Notice::read_all(&title).unwrap()[0], b"text");
        drop(notice);
        assert!(Notice::read_all(&title).unwrap().is_empty());
    }
}
