//! Hot rows, kept in this process within a budget of bytes. The page cache keeps whole pages, so
//! with small rows most of what it holds is cold.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use quick_cache::unsync::Cache;

use crate::batch::lock;
use crate::plan::RequestedRow;

/// What a row costs beside its bytes: its entry, that of an evicted row, and the allocator's header.
const OVERHEAD_BYTES: u64 = 112;

/// The file's size and the time of its last change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version([i64; 3]);

pub(crate) struct RowCache {
    file: File,
    row_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// The policy is a variant of S3-FIFO, so rows that are read once do not displace hot ones.
    rows: Cache<u64, Box<[u8]>>,
    version: Option<Version>,
}

impl RowCache {
    /// None if the budget holds no row.
    pub(crate) fn new(
        file: &File,
        (rows, row_bytes): (u64, usize),
        budget: u64,
    ) -> io::Result<Option<Self>> {
        let capacity = rows.min(budget / (row_bytes as u64 + OVERHEAD_BYTES));
        if capacity == 0 {
            return Ok(None);
        }
        Ok(Some(Self {
            file: file.try_clone()?,
            row_bytes,
            state: Mutex::new(State {
                rows: Cache::new(capacity as usize),
                version: None,
            }),
        }))
    }

    /// Copies the rows that it holds into `result`, and takes them out of `wanted`. Rows that are
    /// read from now on may be kept under the version that it returns.
    pub(crate) fn serve(
        &self,
        wanted: &mut Vec<RequestedRow>,
        result: &mut [u8],
    ) -> Option<Version> {
        let facts = self.file.metadata().ok();
        let version = facts.map(|it| Version([it.size() as i64, it.mtime(), it.mtime_nsec()]));
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.version, version) != version {
            state.rows.clear();
        }
        wanted.retain(|it| {
            let held = state.rows.get(&it.row);
            held.inspect(|row| result[self.place(it)].copy_from_slice(row))
                .is_none()
        });
        version
    }

    /// `read` is sorted by row.
    pub(crate) fn keep(&self, version: Version, read: &[RequestedRow], result: &[u8]) {
        let mut state = lock(&self.state);
        if state.version != Some(version) {
            return;
        }
        for repeats in read.chunk_by(|a, b| a.row == b.row) {
            let first = &repeats[0];
            state
                .rows
                .insert(first.row, result[self.place(first)].into());
            if repeats.len() > 1 {
                state.rows.get(&first.row);
            }
        }
    }

    fn place(&self, wanted: &RequestedRow) -> std::ops::Range<usize> {
        wanted.position * self.row_bytes..(wanted.position + 1) * self.row_bytes
    }
}
