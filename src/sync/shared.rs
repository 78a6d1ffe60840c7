use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;

use super::{Counter, pool};

/// A counted reference, like `Arc`.
pub struct Shared<T>(NonNull<Counted<T>>);

struct Counted<T> {
    owners: Counter,
    value: T,
}

// SAFETY: as for `Arc`; the count is atomic whenever threads may overlap.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self::new_with(|| value)
    }

    /// Builds the value in its place: copying one that was just written stalls the processor.
    #[inline(always)]
    pub fn new_with(make: impl FnOnce() -> T) -> Self {
        Self(Self::place(1, make))
    }

    /// Two references to a new value, without the cost of counting up.
    #[inline(always)]
    pub fn pair(make: impl FnOnce() -> T) -> (Self, Self) {
        let block = Self::place(2, make);
        (Self(block), Self(block))
    }

    #[inline(always)]
    fn place(owners: u64, make: impl FnOnce() -> T) -> NonNull<Counted<T>> {
        let block = pool::allocate::<Counted<T>>();
        // SAFETY: the block is fresh, and fits.
        unsafe {
            (&raw mut (*block.as_ptr()).owners).write(Counter::new(owners));
            (&raw mut (*block.as_ptr()).value).write(make());
        }
        block
    }

    #[inline(always)]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: the allocation lives while any owner does.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn same(a: &Self, b: &Self) -> bool {
        a.0 == b.0
    }

    #[inline(always)]
    pub fn owners(this: &Self) -> u64 {
        this.counted().owners.get()
    }

    /// The value, if nobody else has a reference to it.
    #[inline(always)]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        if Self::owners(this) > 1 {
            return None;
        }
        // SAFETY: this is the only owner, and it is borrowed.
        Some(unsafe { &mut this.0.as_mut().value })
    }

    /// The value, if this was its last owner. Unlike a drop, this makes no call.
    #[inline(always)]
    pub fn into_inner(this: Self) -> Option<T> {
        let this = std::mem::ManuallyDrop::new(this);
        // SAFETY: that was the last owner.
        this.is_last_to_leave().then(|| unsafe { (this.0.read().value, pool::release(this.0)).0 })
    }

    #[inline(always)]
    fn is_last_to_leave(&self) -> bool {
        Self::owners(self) == 1 || self.counted().owners.subtract(1) == 1
    }

    #[inline(never)]
    unsafe fn destroy(block: NonNull<Counted<T>>) {
        // SAFETY: the caller was the last owner.
        unsafe {
            block.drop_in_place();
            pool::release(block);
        }
    }
}

impl<T> Clone for Shared<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.counted().owners.add(1);
        Self(self.0)
    }
}

impl<T> Drop for Shared<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_last_to_leave() {
            // SAFETY: that was the last owner.
            unsafe { Self::destroy(self.0) };
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}
