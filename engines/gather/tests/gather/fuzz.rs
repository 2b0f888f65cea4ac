//! Tables and indices of any content.

use kiln_fuzz::{Folder, check};
use kiln_gather::{Engine, GatherLimits, IndexFile, Mode, NpyFile, Selection};

use crate::numbered::{npy, pool};

#[test]
fn npy_files() {
    let array = |descr: &str, order: &str, shape: &str| {
        let text = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
        npy(&text, &[0; 96])
    };
    let samples = [
        array("'<i8'", "False", "(4, 3)"),
        array("'>u2'", "True", "(2L, 3L, 4L)"),
        array("'<M8[ns]'", "False", "(12,)"),
        array(
            "[('a', '<f4', (2,)), (('t', 'b\\''), [('c', '<U1')]), ('', '|V4')]",
            "False",
            "(2, 1)",
        ),
    ];
    let (folder, pool) = (Folder::default(), pool(Engine::Pread));
    let zeros = folder.write("zeros.npy", array("'<i4'", "False", "(2,)"));
    let limits = GatherLimits {
        indices: 1 << 10,
        output_bytes: 1 << 20,
    };
    check(&samples, |bytes| {
        let mutated = folder.write("mutated.npy", bytes);
        let gathers = [[&mutated, &zeros], [&zeros, &mutated]].map(|files| {
            let [table, index] = files.map(|path| NpyFile::open(path));
            let selection = (|| Selection::new(table?, IndexFile::new(index?)?, limits))();
            let selection = selection.inspect_err(|error| assert!(error.is_bad_input(), "{error}"));
            let (selection, mut saved) = (selection.ok()?, Vec::new());
            let header = selection.output().clone();
            (selection.save(&pool, Mode::Cached, 1 << 20, &mut saved, |_, _| ())).unwrap();
            let read_back = NpyFile::open(&folder.write("out.npy", saved)).unwrap();
            assert_eq!(*read_back.header(), header);
            Some(())
        });
        gathers[0].is_some()
    });
}
