//! From a table and a file of indices to a `.npy` file, in bounded memory.

use std::io::Write;
use std::ops::Range;

use kiln_npy::Header;

use crate::layout::Layout;
use crate::{Error, Gather, IndexFile, Mode, NpyFile, Pool, Problem, Result, Route, Stats, Table};

/// What an index costs while its window is under way: as read, as a row, and in the plan.
const BYTES_PER_INDEX: u64 = 32;
const CHECKED_AT_ONCE: u64 = 1 << 16;
const NUMPY_MAX_RANK: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct GatherLimits {
    /// Default: 1,000 million.
    pub indices: u64,
    /// The size of the output file. Default: 64 GiB.
    pub output_bytes: u64,
}

impl GatherLimits {
    /// The defaults, with those that are given changed.
    pub fn changed(indices: Option<u64>, output_bytes: Option<u64>) -> Self {
        let usual = Self::default();
        Self {
            indices: indices.unwrap_or(usual.indices),
            output_bytes: output_bytes.unwrap_or(usual.output_bytes),
        }
    }
}

impl Default for GatherLimits {
    fn default() -> Self {
        Self {
            indices: 1_000_000_000,
            output_bytes: 64 << 30,
        }
    }
}

/// A table and an index that are known to fit each other.
pub struct Selection {
    table: NpyFile,
    layout: Layout,
    index: IndexFile,
    output: Header,
}

fn windows(count: u64, size: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count.div_ceil(size)).map(move |number| number * size..count.min((number + 1) * size))
}

impl GatherLimits {
    pub fn admit(&self, index: &IndexFile) -> Result<()> {
        let (count, most) = (index.count(), self.indices);
        if count <= most {
            return Ok(());
        }
        let problem = Problem::TooManyIndices { count, most };
        Err(Error::invalid(index.name(), problem))
    }
}

impl Selection {
    /// Checks every index, and reads nothing of the table but its header.
    pub fn new(table: NpyFile, mut index: IndexFile, limits: GatherLimits) -> Result<Self> {
        let layout = Layout::of(&table)?;
        limits.admit(&index)?;
        let output = Header {
            dtype: table.header.dtype.clone(),
            fortran_order: false,
            shape: [index.shape(), &table.header.shape[1..]].concat(),
        };
        if output.shape.len() > NUMPY_MAX_RANK {
            return Err(Error::invalid(index.name(), Problem::TooManyDimensions));
        }
        let data = u128::from(index.count()) * layout.row_bytes as u128;
        let (bytes, most) = (data + output.to_bytes().len() as u128, limits.output_bytes);
        if bytes > most.into() {
            let problem = Problem::OutputTooLarge { bytes, most };
            return Err(Error::invalid(index.name(), problem));
        }
        for positions in windows(index.count(), CHECKED_AT_ONCE) {
            index.rows(positions, &layout)?;
        }
        Ok(Self {
            table,
            layout,
            index,
            output,
        })
    }

    /// The header of the result.
    pub fn output(&self) -> &Header {
        &self.output
    }

    /// Writes the result, blocking. One window of rows is read while the last is written, and the
    /// two take about `memory` bytes, or two rows if that is more. Larger windows merge more reads.
    /// `progress` is told the rows that are done, and their total.
    pub fn save(
        mut self,
        pool: &Pool,
        mode: Mode,
        memory: u64,
        mut sink: impl Write,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<(Route, Stats)> {
        let table = Table::new(pool, self.table, mode)?;
        let (count, mut stats) = (self.index.count(), Stats::default());
        let size = memory / 2 / (self.layout.row_bytes as u64 + BYTES_PER_INDEX);
        let mut windows = windows(count, size.max(1));
        let mut start_next = || -> Result<Option<Gather>> {
            let rows = windows
                .next()
                .map(|next| self.index.rows(next, &self.layout));
            Ok(rows.transpose()?.map(|rows| table.gather_rows(rows)))
        };

        sink.write_all(&self.output.to_bytes())
            .map_err(Error::Write)?;
        let mut under_way = start_next()?;
        while let Some(window) = under_way {
            let rows = window.wait()?;
            under_way = start_next()?;
            sink.write_all(&rows).map_err(Error::Write)?;
            stats += rows.stats;
            progress(stats.rows, count);
        }
        sink.flush().map_err(Error::Write)?;
        Ok((table.route().clone(), stats))
    }
}
