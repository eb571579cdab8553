//! A failed allocation aborts the process, so whatever grows with the input is asked for first.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Error, Result};

/// Fewer bytes are taken on trust, so that small calls pay nothing.
const SMALL: usize = 1 << 22;
/// What must be left beside a large allocation, for all the small ones.
const HEADROOM: usize = 1 << 26;

/// The bytes of all reservations that are held.
static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// While it is held, other reservations count its bytes as taken.
#[must_use]
pub struct Reservation(usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED.fetch_sub(self.0, Relaxed);
        }
    }
}

/// Makes sure that work which takes about so many bytes can have them.
#[inline]
pub fn reserve(bytes: usize) -> Result<Reservation> {
    if bytes < SMALL {
        return Ok(Reservation(0));
    }
    let (others, reservation) = (RESERVED.fetch_add(bytes, Relaxed), Reservation(bytes));
    is_free(bytes.saturating_add(others)).then_some(reservation).ok_or(Error::OutOfMemory(bytes))
}

/// Makes sure that small allocations can go on for a while.
pub(super) fn check_headroom() -> Result<()> {
    is_free(0).then_some(()).ok_or(Error::OutOfMemory(HEADROOM))
}

/// The pages are never touched, so asking costs microseconds.
fn is_free(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_free = probe.try_reserve_exact(bytes.saturating_add(HEADROOM)).is_ok();
    // The compiler may remove an allocation that nothing uses.
    std::hint::black_box(&mut probe);
    is_free
}

/// `Vec::with_capacity`, which fails instead of aborting.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    match values.try_reserve_exact(len).is_ok() && (bytes < SMALL || is_free(0)) {
        true => Ok(values),
        false => Err(Error::OutOfMemory(bytes)),
    }
}

/// `Iterator::collect`, which fails instead of aborting.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = with_capacity(items.len())?;
    values.extend(items);
    Ok(values)
}

/// The slices, one after another.
pub fn concat<'a, T: Copy + 'a>(slices: impl Iterator<Item = &'a [T]> + Clone) -> Result<Vec<T>> {
    let mut values = with_capacity(slices.clone().map(<[T]>::len).sum())?;
    slices.for_each(|slice| values.extend_from_slice(slice));
    Ok(values)
}
