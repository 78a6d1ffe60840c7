//! Writing a file through mappings, which leaves the bytes between runs alone and takes no lock on the whole file.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, SeekFrom, fallocate, fstatfs, seek};
use rustix::io::Errno;
use rustix::param::page_size;

use super::disk_file::DiskFile;
use super::{checked, standard_streams};
use crate::error::Result;

/// A file is mapped in multiples of this.
const WINDOW: usize = 16 << 20;
/// With more faults than these, a huge page has come in small pieces.
const FAULTS_PER_HUGE_PAGE: i64 = 16;

/// What one page of page table entries maps.
fn huge_page_size() -> usize {
    page_size() * page_size() / size_of::<u64>()
}

fn page_faults() -> i64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes only the record, which is also valid as zeros. Rustix lacks this call.
    let usage = unsafe { (libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()), usage.assume_init()).1 };
    usage.ru_minflt + usage.ru_majflt
}

impl DiskFile {
    /// Lets `fill` write some bytes of `span`, which lies within the file. Returns false if the file cannot be mapped,
    /// or lacks room: plain writes then tell why.
    pub fn store(&self, span: Range<usize>, fill: impl FnOnce(&mut [u8])) -> bool {
        self.with_window(&span, |mapping, at| self.store_in(mapping, at..at + span.len(), fill)).is_some()
    }

    fn store_in(&self, mapping: &MmapRaw, part: Range<usize>, fill: impl FnOnce(&mut [u8])) -> Option<()> {
        // Every page gets its room now, while the lack of it is an error and not a signal.
        mapping.advise_range(Advice::PopulateWrite, part.start, part.len()).ok()?;
        // SAFETY: the part is mapped, and `fill` touches only bytes that the program has reserved for this access.
        fill(unsafe { std::slice::from_raw_parts_mut(mapping.as_mut_ptr().add(part.start), part.len()) });
        self.unflushed.store(true, Relaxed);
        Some(())
    }

    /// As [`DiskFile::write_at`]. Where the file has no data yet, the writers of one file clear and fill their huge
    /// pages side by side.
    pub fn write_new_pages(&self, offset: usize, data: &[u8]) -> Result<()> {
        let (huge, span) = (huge_page_size(), offset..offset + data.len());
        let inner = span.start.next_multiple_of(huge)..span.end / huge * huge;
        if inner.is_empty() || self.lacks_huge_pages.load(Relaxed) || !self.reserve_hole(&span) {
            return self.write_at(offset, data);
        }
        let stored = self.fill_huge_pages(inner.clone(), &data[inner.start - offset..]).unwrap_or(0);
        let write = |part: Range<usize>| self.write_at(part.start, &data[part.start - offset..part.end - offset]);
        write(span.start..inner.start).and_then(|()| write(inner.start + stored..span.end))
    }

    /// Whether `span` had no data, which a mapping would first read, and now lies within the file and has its room.
    fn reserve_hole(&self, span: &Range<usize>) -> bool {
        let next_data = || seek(&self.file, SeekFrom::Data(span.start as u64));
        // XFS and tmpfs make writers wait for each other's reservations, which costs more than this saves.
        fstatfs(&self.file).is_ok_and(|system| system.f_type as u32 == libc::EXT4_SUPER_MAGIC as u32)
            && next_data().map_or_else(|error| error == Errno::NXIO, |data| data >= span.end as u64)
            && fallocate(&self.file, FallocateFlags::empty(), span.start as u64, span.len() as u64).is_ok()
    }

    /// Returns how many bytes of `span` it has written.
    fn fill_huge_pages(&self, span: Range<usize>, data: &[u8]) -> Option<usize> {
        let (huge, (_, mapping)) = (huge_page_size(), self.map(span.clone())?);
        // The second keeps the kernel from reading ahead into other writers' parts.
        [Advice::HugePage, Advice::Random].into_iter().try_for_each(|advice| mapping.advise(advice)).ok()?;
        let mut stored = 0;
        while stored < span.len() && !self.lacks_huge_pages.load(Relaxed) {
            let (part, before) = (stored..stored + huge, page_faults());
            let fill = |into: &mut [u8]| {
                self.lacks_huge_pages.fetch_or(page_faults() - before > FAULTS_PER_HUGE_PAGE, Relaxed);
                into.copy_from_slice(&data[part.clone()]);
            };
            if self.store_in(&mapping, part.clone(), fill).is_none() {
                break;
            }
            stored = part.end;
        }
        Some(stored)
    }

    /// Whether all of `span` is in the page cache.
    pub fn is_cached(&self, span: Range<usize>) -> bool {
        let ask = |mapping: &MmapRaw, at: usize| {
            let page = page_size();
            let (start, bytes) = (mapping.as_mut_ptr().wrapping_add(at - at % page), at % page + span.len());
            let mut pages = vec![0; bytes.div_ceil(page)];
            // SAFETY: the range is mapped, and the vector has a byte for each of its pages. Rustix lacks this call.
            checked(unsafe { libc::mincore(start.cast(), bytes, pages.as_mut_ptr()) }).ok()?;
            Some(pages.iter().all(|page| page & 1 == 1))
        };
        self.size().is_ok_and(|size| span.end <= size) && self.with_window(&span, ask) == Some(true)
    }

    /// Gives `visit` a mapping that holds `span`, and where that starts in it.
    fn with_window<T>(&self, span: &Range<usize>, visit: impl FnOnce(&MmapRaw, usize) -> Option<T>) -> Option<T> {
        let window = || self.window.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = window().take().filter(|(start, mapping)| *start <= span.start && span.end - start <= mapping.len());
        let (start, mapping) =
            kept.or_else(|| self.map(span.start / WINDOW * WINDOW..span.end.next_multiple_of(WINDOW)))?;
        let outcome = visit(&mapping, span.start - start);
        *window() = Some((start, mapping)).filter(|(_, mapping)| mapping.len() <= 2 * WINDOW);
        outcome
    }

    fn map(&self, range: Range<usize>) -> Option<(usize, MmapRaw)> {
        let map = |file| MmapOptions::new().offset(range.start as u64).len(range.len()).map_raw(file);
        let reopen =
            || OpenOptions::new().read(true).write(true).open(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        let mapping = match map(&self.file) {
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                map(self.readable.get_or_init(|| standard_streams::avoiding(reopen).ok()).as_ref()?)
            }
            outcome => outcome,
        };
        Some((range.start, mapping.ok()?))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn new_pages_get_their_bytes_and_no_others_do() {
        let (huge, mut random) = (huge_page_size(), fastrand::Rng::with_seed(1));
        let path = std::env::temp_dir().join(format!("tercet-new-pages-{}", std::process::id()));
        let data: Vec<u8> = (0..3 * huge + 9).map(|_| random.u8(1..)).collect();
        for (offset, bytes, old) in
            [(0, 2 * huge, 0), (5, 3 * huge + 9, 4), (huge - 1, huge + 2, 0), (0, 3 * huge, huge + 7)]
        {
            let file = DiskFile::open(&path, OpenOptions::new().create(true).truncate(true).write(true)).unwrap();
            let mut expected = vec![0; offset + bytes];
            expected[old] = 1;
            expected[offset..].copy_from_slice(&data[..bytes]);
            file.write_at(old, &[1]).and_then(|()| file.write_new_pages(offset, &data[..bytes])).unwrap();
            assert!(fs::read(&path).unwrap() == expected, "{bytes} bytes at {offset}");
        }
        fs::remove_file(path).unwrap();
    }
}
