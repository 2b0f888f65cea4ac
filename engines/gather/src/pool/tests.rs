//! Reads that go wrong, on both engines. No healthy disk does that on demand, so these put other
//! kinds of file under a table's plan.

use std::fs::File;
use std::io::Read as _;

use kiln_npy::{Dtype, Header};

use super::*;
use crate::batch::Batch;
use crate::layout::Layout;
use crate::memory::FreeList;
use crate::page_cache::all_of;
use crate::plan::Plan;
use crate::source::Source;
use crate::{Gather, Rows, Stats};

const ROW_BYTES: usize = 50_000;

/// Rows 1 and 0 of `file`, taken as bare data.
fn gather(engine: Engine, file: File) -> Result<Rows> {
    let npy = NpyFile {
        file,
        name: "odd".to_owned(),
        header: Header {
            dtype: Dtype::byte(),
            fortran_order: false,
            shape: vec![2, ROW_BYTES as u64],
        },
        data_offset: 0,
    };
    let plan = Plan::new(Layout::of(&npy)?, all_of(&[1, 0]), 1, 0);
    let rows = Rows {
        memory: FreeList::new(0).for_rows(2, ROW_BYTES)?,
        stats: Stats::default(),
    };
    let (pool, (reply, gather)) = (Pool::new(Options::default())?, Gather::new());
    let batch = Batch::new(
        plan,
        Arc::new(Source::buffered(npy.file, "odd")),
        None,
        rows,
        reply,
    );
    pool.start(engine).unwrap().queue.push(batch);
    gather.wait()
}

#[test]
fn short_reads_are_resumed() {
    // The kernel hands this file out about a page at a time.
    let open = || File::open("/proc/kallsyms").unwrap();
    let mut expected = vec![0; 2 * ROW_BYTES];
    open().read_exact(&mut expected).unwrap();
    expected.rotate_left(ROW_BYTES);
    for engine in [Engine::IoUring, Engine::Pread] {
        let rows = gather(engine, open()).unwrap();
        assert!(rows.stats.requests > 1, "{engine}: {:?}", rows.stats);
        assert!(*rows == expected, "{engine}");
    }
}

#[test]
fn a_failed_read_is_reported_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    for engine in [Engine::IoUring, Engine::Pread] {
        let error = gather(engine, File::open(&folder).unwrap()).unwrap_err();
        assert!(!error.is_bad_input());
        let message = error.to_string();
        assert!(
            message.starts_with("odd: cannot read at byte 0: Is a directory"),
            "{message}"
        );
    }
}
