//! Memory for results and buffers. Faulting in a large result can take a third as long as reading
//! it, so a pool keeps those that were dropped for the next ones, within a bound.

use std::collections::VecDeque;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use memmap2::{Advice, MmapMut};
use rayon::prelude::*;
use rustix::param::page_size;

use crate::batch::lock;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Page-aligned, and in huge pages where the kernel has them: those take fewer faults to fill,
/// and reach a device as one segment.
pub(crate) fn huge_pages(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
    // Small pages do as well, only slower.
    let _ = pages.advise(Advice::HugePage);
    Ok(pages)
}

/// Results that nobody holds any more, oldest first.
#[derive(Debug)]
pub(crate) struct FreeList {
    kept: Mutex<VecDeque<MmapMut>>,
    capacity: usize,
}

/// Its content is arbitrary until it is written.
#[derive(Debug)]
pub(crate) struct Memory {
    small: Vec<u8>,
    large: Option<MmapMut>,
    bytes: usize,
    free_list: Weak<FreeList>,
}

impl FreeList {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        let kept = Mutex::default();
        Arc::new(Self { kept, capacity })
    }

    pub(crate) fn for_rows(self: &Arc<Self>, count: usize, row_bytes: usize) -> Result<Memory> {
        let wanted = count as u128 * row_bytes as u128;
        let bytes = isize::try_from(wanted).map_err(|_| Error::Memory(wanted))? as usize;
        let (small, large) = match bytes {
            ..HUGE_PAGE => (vec![0; bytes], None),
            _ => {
                let pages = self.take(bytes).map_or_else(|| huge_pages(bytes), Ok);
                (Vec::new(), Some(pages.map_err(|_| Error::Memory(wanted))?))
            }
        };
        Ok(Memory {
            small,
            large,
            bytes,
            free_list: Arc::downgrade(self),
        })
    }

    fn take(&self, bytes: usize) -> Option<MmapMut> {
        let mut kept = lock(&self.kept);
        let fits = |pages: &MmapMut| (bytes..=bytes.saturating_mul(2)).contains(&pages.len());
        let found = kept.iter().rposition(fits)?;
        kept.remove(found)
    }

    fn keep(&self, pages: MmapMut) {
        // After a fork, the lock may be held by a thread that this process does not have.
        let Ok(mut kept) = self.kept.try_lock() else {
            return;
        };
        if pages.len() <= self.capacity {
            kept.push_back(pages);
        }
        while kept.iter().map(|pages| pages.len()).sum::<usize>() > self.capacity {
            kept.pop_front();
        }
    }
}

impl Memory {
    /// Takes the page faults now, on all processors, and not while the device waits. This
    /// overwrites a byte of each page.
    pub(crate) fn fault_in(&mut self) {
        let page = page_size();
        let touch = |part: &mut [u8]| part.iter_mut().step_by(page).for_each(|byte| *byte = 0);
        self.par_chunks_mut(HUGE_PAGE).for_each(touch);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let (Some(pages), Some(free_list)) = (self.large.take(), self.free_list.upgrade()) {
            free_list.keep(pages);
        }
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.large.as_deref().unwrap_or(&self.small)[..self.bytes]
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.large.as_deref_mut().unwrap_or(&mut self.small)[..self.bytes]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropped_results_are_used_again_up_to_the_capacity() {
        let free_list = FreeList::new(2 * HUGE_PAGE);
        let three = || [(); 3].map(|()| free_list.for_rows(1, HUGE_PAGE).unwrap());
        for (mark, mut memory) in (1..).zip(three()) {
            memory[0] = mark;
        }
        assert_eq!(three().map(|memory| memory[0]), [3, 2, 0]);
    }
}
