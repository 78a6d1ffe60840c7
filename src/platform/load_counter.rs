//! Notices, in two loads and a comparison, that the dynamic loader has loaded something.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// Remembers that something was true of the loaded libraries, until another is loaded.
pub struct LoadCounter {
    counter: AtomicPtr<AtomicU64>,
    settled_at: AtomicU64,
}

impl LoadCounter {
    pub const fn unsettled() -> Self {
        static ZERO: AtomicU64 = AtomicU64::new(0);
        Self { counter: AtomicPtr::new((&raw const ZERO).cast_mut()), settled_at: AtomicU64::new(u64::MAX) }
    }

    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        // SAFETY: it only ever points to a static.
        unsafe { &*self.counter.load(Relaxed) }.load(Relaxed) == self.settled_at.load(Acquire)
    }

    /// With a loader that shows no counter, `holds` is asked all the same, but the counter never settles.
    pub fn settle_if(&self, holds: impl FnOnce() -> bool) {
        static COUNTER: OnceLock<Option<&AtomicU64>> = OnceLock::new();
        let before = COUNTER.get_or_init(find_counter).map(|counter| (counter, counter.load(Acquire)));
        if holds()
            && let Some((counter, loads)) = before
        {
            self.counter.store((&raw const *counter).cast_mut(), Relaxed);
            self.settled_at.store(loads, Release);
        }
    }

    pub fn unsettle(&self) {
        self.settled_at.store(u64::MAX, Relaxed);
    }
}

/// The word that `dl_iterate_phdr` reports as `dlpi_adds`, since that call costs as much as a whole send. glibc keeps
/// it in `_rtld_global`, behind a recursive mutex, at an offset that differs between releases.
fn find_counter() -> Option<&'static AtomicU64> {
    const RTLD_DL_SYMENT: c_int = 1;
    const MUTEX_WORDS: usize = size_of::<libc::pthread_mutex_t>() / 8;
    const KIND_WORD: usize = 2;
    struct Search(&'static [AtomicU64], Option<&'static AtomicU64>);

    // Nothing is loaded while this runs.
    unsafe extern "C" fn look(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the search from below.
        let (loads, Search(words, found)) = unsafe { ((*object).dlpi_adds, &mut *search.cast::<Search>()) };
        let mut candidates = words.windows(MUTEX_WORDS + 1).filter(|words| {
            words[KIND_WORD].load(Relaxed) == libc::PTHREAD_MUTEX_RECURSIVE as u64
                && words[KIND_WORD + 1..MUTEX_WORDS].iter().all(|word| word.load(Relaxed) == 0)
                && words[MUTEX_WORDS].load(Relaxed) == loads
        });
        *found = candidates.next().filter(|_| candidates.next().is_none()).map(|words| &words[MUTEX_WORDS]);
        1
    }

    let (mut object, mut symbol) = (MaybeUninit::uninit(), std::ptr::null_mut());
    // SAFETY: the loader's symbol is an aligned static of the size that its entry gives, and is only read.
    unsafe {
        let state = libc::dlsym(libc::RTLD_DEFAULT, c"_rtld_global".as_ptr());
        libc::dladdr1(state, object.as_mut_ptr(), &raw mut symbol, RTLD_DL_SYMENT);
        let words = symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize / 8;
        let mut search = Search(std::slice::from_raw_parts(state.cast(), words), None);
        libc::dl_iterate_phdr(Some(look), (&raw mut search).cast());
        search.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_is_noticed_even_if_the_library_has_gone_again() {
        let counter = LoadCounter::unsettled();
        counter.settle_if(|| false);
        assert!(!counter.is_settled());
        // Other tests may load something meanwhile.
        assert!((0..100).any(|_| (counter.settle_if(|| true), counter.is_settled()).1));
        // SAFETY: this part of glibc runs nothing when it is loaded.
        drop(unsafe { libloading::Library::new("libBrokenLocale.so.1") }.unwrap());
        assert!(!counter.is_settled());
    }
}
