//! A ring's buffers: one allocation, cut into a few sizes and registered with the kernel.

use std::io;
use std::ops::{Deref, Range};
use std::rc::Rc;

use memmap2::MmapRaw;
use tokio_uring::buf::fixed::{FixedBuf, FixedBufRegistry};
use tokio_uring::buf::{BoundedBuf, IoBuf, IoBufMut};
use tokio_uring::fs::File;

use crate::memory::huge_pages;
use crate::plan::MAX_READ;

/// Sizes and counts. Small reads need a deep queue, and large ones do not. The count stays under a
/// device's usual 256 tags, since a read that finds none is handed to a kernel thread. The size stays
/// under the usual limit on locked memory, 8 MiB.
const CLASSES: [(usize, usize); 4] = [
    (8 << 10, 128),
    (32 << 10, 32),
    (64 << 10, 24),
    (MAX_READ, 8),
];

/// A part of an allocation that no other slot overlaps.
pub(crate) struct Slot {
    arena: Rc<MmapRaw>,
    part: Range<usize>,
}

impl Slot {
    /// Each starts on a page if the sizes are multiples of one.
    pub(crate) fn cut(sizes: &[usize]) -> io::Result<Vec<Self>> {
        let arena = Rc::new(MmapRaw::from(huge_pages(sizes.iter().sum())?));
        let mut end = 0;
        let slot = |size: &usize| {
            end += size;
            let (arena, part) = (arena.clone(), end - size..end);
            Self { arena, part }
        };
        Ok(sizes.iter().map(slot).collect())
    }
}

#[allow(unsafe_code)]
// SAFETY: the slot keeps its arena mapped, at a fixed address, and the kernel zeroed all of it.
unsafe impl IoBuf for Slot {
    fn stable_ptr(&self) -> *const u8 {
        self.arena.as_ptr().wrapping_add(self.part.start)
    }

    fn bytes_init(&self) -> usize {
        self.part.len()
    }

    fn bytes_total(&self) -> usize {
        self.part.len()
    }
}

#[allow(unsafe_code)]
// SAFETY: as above, and only this slot reaches its part of the arena.
unsafe impl IoBufMut for Slot {
    fn stable_mut_ptr(&mut self) -> *mut u8 {
        self.arena.as_mut_ptr().wrapping_add(self.part.start)
    }

    unsafe fn set_init(&mut self, _: usize) {}
}

pub(crate) enum Buffer {
    Registered(FixedBuf),
    Plain(tokio_uring::buf::Slice<Slot>),
}

impl From<Slot> for Buffer {
    fn from(slot: Slot) -> Self {
        Self::Plain(slot.slice_full())
    }
}

impl Buffer {
    pub(crate) async fn read(
        self,
        file: &File,
        at: u64,
        part: Range<usize>,
    ) -> (io::Result<usize>, Self) {
        match self {
            Self::Registered(buffer) => {
                let (outcome, part) = file.read_fixed_at(buffer.slice(part), at).await;
                (outcome, Self::Registered(part.into_inner()))
            }
            Self::Plain(buffer) => {
                let (outcome, part) = file.read_at(buffer.slice(part), at).await;
                (outcome, part.into_inner().into())
            }
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Registered(buffer) => buffer,
            Self::Plain(buffer) => buffer,
        }
    }
}

/// The free buffers of each class.
#[derive(Default)]
pub(crate) struct Buffers([Vec<Buffer>; CLASSES.len()]);

impl Buffers {
    /// If the kernel will not register them, they serve unregistered, and its reason is returned.
    pub(crate) fn new() -> io::Result<(Self, Option<io::Error>)> {
        let sizes = CLASSES.map(|(size, count)| vec![size; count]).concat();
        let registry = FixedBufRegistry::new(Slot::cut(&sizes)?);
        let refusal = registry.register().err();
        let mut buffers = Self::default();
        match refusal {
            None => (0..sizes.len())
                .filter_map(|number| registry.check_out(number))
                .for_each(|buffer| buffers.give_back(Buffer::Registered(buffer))),
            Some(_) => {
                (Slot::cut(&sizes)?.into_iter()).for_each(|slot| buffers.give_back(slot.into()))
            }
        }
        Ok((buffers, refusal))
    }

    fn class(bytes: usize) -> usize {
        CLASSES.partition_point(|&(size, _)| size < bytes)
    }

    /// The smallest free buffer that is large enough.
    pub(crate) fn take(&mut self, bytes: usize) -> Option<Buffer> {
        self.0[Self::class(bytes)..].iter_mut().find_map(Vec::pop)
    }

    pub(crate) fn give_back(&mut self, buffer: Buffer) {
        self.0[Self::class(buffer.len())].push(buffer);
    }
}
