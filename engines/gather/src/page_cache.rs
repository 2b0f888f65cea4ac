//! Rows that the page cache already holds. Copying one from a mapping costs a fraction of a
//! system call, but a page fault reads at a queue depth of one, so the others are left to an engine.

mod mapping;

use std::fs::File;
use std::io::{self, IoSliceMut};

use rayon::prelude::*;
use rustix::io::{ReadWriteFlags, preadv2};

use crate::layout::Layout;
use crate::plan::RequestedRow;
use mapping::Mapping;

/// If this many pieces in a row are resident, so few can be missing that faults cost less than
/// asking about each.
const SAMPLES: usize = 128;
/// Below one in this many, asking about each row costs more than it saves.
const WORTH_ASKING: usize = 8;
/// A thread copies this much at a time.
const CHUNK_BYTES: usize = 256 << 10;
const PREFETCH_ROWS: usize = 8;

pub(crate) struct PageCache {
    file: File,
    mapping: Mapping,
    layout: Layout,
    /// The kernel says what is resident only to those who own the file or may write it.
    can_ask: bool,
}

pub(crate) fn all_of(rows: &[u64]) -> Vec<RequestedRow> {
    let wanted = |(position, &row)| RequestedRow { row, position };
    rows.iter().enumerate().map(wanted).collect()
}

impl PageCache {
    pub(crate) fn new(file: &File, layout: Layout) -> io::Result<Self> {
        Ok(Self {
            mapping: Mapping::new(file, layout.end())?,
            can_ask: mapping::reports_residency(file, layout.end()),
            file: file.try_clone()?,
            layout,
        })
    }

    /// Copies resident rows into `result`, and returns the rest.
    pub(crate) fn serve(&self, rows: &[u64], result: &mut [u8]) -> Vec<RequestedRow> {
        // Another library may have taken SIGBUS over, as PyTorch's data loaders do.
        if !self.is_whole() {
            return all_of(rows);
        }
        let (resident, sampled) = self.sample(rows);
        let each = self.can_ask && self.layout.planes == 1 && resident * WORTH_ASKING >= sampled;
        let missing = match resident == sampled {
            true => self.copy(rows, result, |_| true),
            false if each => self.copy(rows, result, |row| self.holds(0, row)),
            false => return all_of(rows),
        };
        // After a fault or a truncation the copies are void. Reads will name the cause.
        match self.is_whole() && self.mapping.is_intact() {
            true => missing,
            false => all_of(rows),
        }
    }

    fn is_whole(&self) -> bool {
        (self.file.metadata()).is_ok_and(|facts| facts.len() >= self.layout.end())
    }

    /// How many pieces were resident, of how many.
    fn sample(&self, rows: &[u64]) -> (usize, usize) {
        let mut random = fastrand::Rng::new();
        let pieces = rows.len() as u64 * self.layout.planes;
        let count = pieces.min(SAMPLES as u64);
        let resident = (0..count).filter(|stratum| {
            let piece = pieces / count * stratum + random.u64(..pieces / count);
            let (plane, position) = (piece / rows.len() as u64, piece % rows.len() as u64);
            self.holds(plane, rows[position as usize])
        });
        (resident.count(), count as usize)
    }

    fn holds(&self, plane: u64, row: u64) -> bool {
        let offset = self.layout.offset(plane, row);
        if self.can_ask {
            return self.mapping.is_resident(offset, self.layout.piece_bytes);
        }
        // This starts a read of a page that is missing, so it is only good for a sample.
        let mut byte = [0];
        let mut buffers = [IoSliceMut::new(&mut byte)];
        preadv2(&self.file, &mut buffers, offset, ReadWriteFlags::NOWAIT) == Ok(1)
    }

    fn copy(
        &self,
        rows: &[u64],
        result: &mut [u8],
        is_resident: impl Fn(u64) -> bool + Sync,
    ) -> Vec<RequestedRow> {
        let Self {
            layout, mapping, ..
        } = self;
        let chunk = CHUNK_BYTES.div_ceil(layout.row_bytes);
        let copy_chunk = |(number, places): (usize, &mut [u8])| {
            let mut missing = Vec::new();
            mapping.read(|view| {
                for (position, place) in (number * chunk..).zip(places.chunks_mut(layout.row_bytes))
                {
                    if let Some(&ahead) = rows.get(position + PREFETCH_ROWS) {
                        view.prefetch(layout.offset(0, ahead));
                    }
                    let row = rows[position];
                    if !is_resident(row) {
                        missing.push(RequestedRow { row, position });
                        continue;
                    }
                    for plane in 0..layout.planes {
                        let piece = &mut place[layout.place(plane)..][..layout.piece_bytes];
                        view.copy(layout.offset(plane, row), piece);
                    }
                }
            });
            missing
        };
        let chunks = result.par_chunks_mut(chunk * layout.row_bytes);
        chunks.enumerate().flat_map_iter(copy_chunk).collect()
    }
}
