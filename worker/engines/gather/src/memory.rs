//! Zeroed memory for results and buffers.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::{Advice, MmapMut};

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub enum Memory {
    Heap(Vec<u8>),
    Pages(MmapMut, usize),
}

/// Page-aligned, and in huge pages where the kernel has them: those take fewer faults to fill,
/// and reach a device as one segment.
pub fn huge_pages(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
    // Small pages do as well, only slower.
    let _ = pages.advise(Advice::HugePage);
    Ok(pages)
}

impl Memory {
    pub fn for_rows(count: usize, row_bytes: usize) -> Result<Self> {
        let wanted = count as u128 * row_bytes as u128;
        match isize::try_from(wanted).map(isize::cast_unsigned) {
            Ok(bytes @ ..HUGE_PAGE) => Some(Self::Heap(vec![0; bytes])),
            Ok(bytes) => huge_pages(bytes)
                .ok()
                .map(|pages| Self::Pages(pages, bytes)),
            Err(_) => None,
        }
        .ok_or(Error::Memory(wanted))
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages, bytes) => &pages[..*bytes],
        }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages, bytes) => &mut pages[..*bytes],
        }
    }
}
