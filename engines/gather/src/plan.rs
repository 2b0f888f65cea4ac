//! Turns the wanted rows into few reads, since a device limits requests long before it limits
//! bytes. Rows are sorted, so that repeats and neighbours share a read, and a gap is read through
//! when that is cheaper than another request. Where the rows are dense, every gap is, and the plan
//! becomes a stream of the largest reads.
//!
//! Reads are worked out as they are issued, so a plan's size does not depend on how many there are.

use std::ops::Range;

use rayon::slice::ParallelSliceMut;

use crate::layout::Layout;

/// A multiple of every alignment that a source may have.
pub(crate) const MAX_READ: usize = 256 << 10;

/// A row of the table, and its position in the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestedRow {
    pub row: u64,
    pub position: usize,
}

/// The pieces of the wanted rows are numbered plane by plane, which is the order of the file.
pub(crate) struct Plan {
    layout: Layout,
    wanted: Vec<RequestedRow>,
    alignment: u64,
    gap: u64,
}

/// How far a plan has been issued.
#[derive(Default)]
pub(crate) struct Cursor {
    piece: u64,
    /// Where the last read ended, if that was inside a piece.
    floor: u64,
}

/// One read's worth of the file. It starts aligned, and ends with the last byte that is needed.
#[derive(Debug)]
pub(crate) struct ReadRange {
    pub bytes: Range<u64>,
    pieces: Range<u64>,
}

impl Plan {
    pub(crate) fn new(
        layout: Layout,
        mut wanted: Vec<RequestedRow>,
        alignment: u64,
        gap: u64,
    ) -> Self {
        wanted.par_sort_unstable_by_key(|wanted| wanted.row);
        Self {
            layout,
            wanted,
            alignment,
            gap,
        }
    }

    /// Sorted by row.
    pub(crate) fn wanted(&self) -> &[RequestedRow] {
        &self.wanted
    }

    /// The bytes of the result that this plan fills.
    pub(crate) fn bytes(&self) -> usize {
        self.wanted.len() * self.layout.row_bytes
    }

    fn pieces(&self) -> u64 {
        self.wanted.len() as u64 * self.layout.planes
    }

    fn piece(&self, number: u64) -> (u64, RequestedRow) {
        let count = self.wanted.len() as u64;
        match self.layout.planes {
            1 => (0, self.wanted[number as usize]),
            _ => (number / count, self.wanted[(number % count) as usize]),
        }
    }

    fn start(&self, piece: u64) -> Option<u64> {
        let (plane, wanted) = (piece < self.pieces()).then(|| self.piece(piece))?;
        Some(self.layout.offset(plane, wanted.row))
    }

    pub(crate) fn is_issued(&self, cursor: &Cursor) -> bool {
        cursor.piece == self.pieces()
    }

    pub(crate) fn next(&self, cursor: &mut Cursor) -> Option<ReadRange> {
        let block = |offset: u64| offset & !(self.alignment - 1);
        let first = cursor.piece;
        let start = block(self.start(first)?).max(cursor.floor);
        let limit = start + MAX_READ as u64;
        let (mut last, mut end) = (first, start);
        while let Some(from) = self.start(last)
            && from < limit
            && block(from).saturating_sub(block(end + self.alignment - 1)) <= self.gap
        {
            end = from + self.layout.piece_bytes as u64;
            last += 1;
            // A piece that does not fit, with its repeats, is also where the next read starts.
            if end <= limit {
                cursor.piece = last;
            }
        }
        cursor.floor = if end > limit { limit } else { 0 };
        Some(ReadRange {
            bytes: start..end.min(limit),
            pieces: first..last,
        })
    }

    /// Copies what a span has read to its places in the result, and counts the bytes.
    pub(crate) fn scatter(&self, span: &ReadRange, data: &[u8], result: &mut [u8]) -> usize {
        let layout = &self.layout;
        let copy = |number| {
            let (plane, wanted) = self.piece(number);
            let start = layout.offset(plane, wanted.row);
            let from = start.max(span.bytes.start);
            let count = (span.bytes.end.min(start + layout.piece_bytes as u64) - from) as usize;
            let place = wanted.position * layout.row_bytes + layout.place(plane);
            result[place + (from - start) as usize..][..count]
                .copy_from_slice(&data[(from - span.bytes.start) as usize..][..count]);
            count
        };
        span.pieces.clone().map(copy).sum()
    }
}
