//! Headers that other writers produce, and files that must be refused.

use std::fs;

use kiln_gather::{Engine, GatherLimits, IndexFile, Mode, NpyFile, Result, Selection};

use crate::numbered::{folder, npy, pool};

fn open(name: &str, bytes: &[u8]) -> Result<NpyFile> {
    let folder = folder();
    fs::write(folder.path().join(name), bytes).unwrap();
    NpyFile::open_as(&folder.path().join(name), name)
}

fn array(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    npy(&text, data)
}

fn select(table: &[u8], index: &[u8], limits: GatherLimits) -> Result<Selection> {
    Selection::new(
        open("t.npy", table)?,
        IndexFile::new(open("i.npy", index)?)?,
        limits,
    )
}

#[track_caller]
fn assert_refused(table: &[u8], index: &[u8], limits: GatherLimits, start: &str) {
    let error = select(table, index, limits).err().expect(start);
    assert!(
        error.is_bad_input() && error.to_string().starts_with(start),
        "{error}"
    );
}

#[test]
fn other_writers_headers_are_understood() {
    let newline_in_the_length = format!(
        "{:265}\n",
        "{'descr':'<u2','fortran_order':False,'shape':(3,1)}"
    );
    for text in [
        "{'descr': '<u2', 'fortran_order': False, 'shape': (3L, 1L), }\n",
        "{\"shape\": (3,), \"fortran_order\": True, \"descr\": \"=u2\"}",
        "{'descr': [(u'a', '|u1', (2L,))], 'fortran_order': False, 'shape': (3,)}\r\n",
        "{'descr': 'float16', 'fortran_order': False, 'shape': (3,)}\n",
        "{'descr': ('|u1', (2,)), 'fortran_order': False, 'shape': (3,)}\n",
        &newline_in_the_length,
    ] {
        let table = open("t.npy", &npy(text, b"aabbcc, and a second array")).unwrap();
        let index = open("i.npy", &array("'|i1'", "(2,)", &[255, 0])).unwrap();
        let selection = Selection::new(
            table,
            IndexFile::new(index).unwrap(),
            GatherLimits::default(),
        );
        let (pool, mut saved) = (pool(Engine::IoUring), Vec::new());
        (selection
            .unwrap()
            .save(&pool, Mode::Direct, 1 << 20, &mut saved, |_, _| {}))
        .unwrap();
        assert_eq!(&saved[128..], b"ccaa", "{text}");
    }
}

#[test]
fn a_bad_table_gets_its_cause() {
    let (index, good) = (
        array("'|u1'", "(1,)", &[0]),
        array("'<f4'", "(2, 2)", &[0; 16]),
    );
    let deep = format!("{}'<f4'{}", "[('a', ".repeat(3000), ")]".repeat(3000));
    let damaged = "the .npy header is damaged";
    let cases: [(&[u8], &str); 15] = [
        (b"", "the file is empty"),
        (b"PK\x03\x04", "this is a zip archive"),
        (b"1.0,2.0\n", "this is not a .npy file"),
        (b"\x93NUMPY\x04\x00\0\0\0\0", "it has .npy version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", damaged),
        (&good[..9], "it is truncated"),
        (&good[..40], "it is truncated"),
        (&good[..good.len() - 1], "it is truncated"),
        (&array("'|O'", "(2,)", b"pickle"), "it holds Python objects"),
        (
            &array("[('a', [('b', '|O')])]", "(2,)", b""),
            "it holds Python objects",
        ),
        (&array("'<q9'", "(2,)", b""), "its dtype \"<q9\" is not"),
        (&array("'<f4'", "()", &[0; 4]), "it holds a scalar"),
        (&array("'<f4'", "(-1,)", b""), damaged),
        (&array("'<f4'", "(0, 4294967296, 4294967296)", b""), damaged),
        (&array(&deep, "(1,)", b""), damaged),
    ];
    for (table, cause) in cases {
        assert_refused(
            table,
            &index,
            GatherLimits::default(),
            &format!("t.npy: {cause}"),
        );
    }
}

#[test]
fn a_bad_index_gets_its_cause() {
    let table = array("'|u1'", "(3, 2)", &[0; 6]);
    let range = "is out of range: t.npy has 3 rows, so use -3 to 2";
    let cases = [
        (
            array("'|i1'", "(3,)", &[0, 2, 3]),
            format!("the index 3 at position 2 {range}"),
        ),
        (
            array("'>i2'", "()", &[255, 252]),
            format!("the index -4 at position 0 {range}"),
        ),
        (
            array("'<u8'", "(1,)", &[255; 8]),
            format!("the index {} at position 0", u64::MAX),
        ),
        (
            array("'|u1'", "(2, 2)", &[0, 0, 9, 0]),
            "at [1, 0], the index 9".to_owned(),
        ),
        (
            array("'|b1'", "(3,)", &[0; 3]),
            "it is a boolean mask".to_owned(),
        ),
        (
            array("'<f4'", "(1,)", &[0; 4]),
            "indices must be integers, not <f4".to_owned(),
        ),
    ];
    for (index, cause) in cases {
        assert_refused(
            &table,
            &index,
            GatherLimits::default(),
            &format!("i.npy: {cause}"),
        );
    }
    let empty = select(
        &table,
        &array("'<f8'", "(0,)", b""),
        GatherLimits::default(),
    );
    assert_eq!(empty.unwrap().output().shape, [0, 2]);
}

#[test]
fn limits_are_exact() {
    let (table, index) = (
        array("'|u1'", "(3, 2)", &[0; 6]),
        array("'|u1'", "(4,)", &[0; 4]),
    );
    let limits = |indices, output_bytes| GatherLimits {
        indices,
        output_bytes,
    };
    assert!(select(&table, &index, limits(4, 136)).is_ok());
    assert_refused(
        &table,
        &index,
        limits(3, 136),
        "i.npy: its 4 indices are over",
    );
    assert_refused(
        &table,
        &index,
        limits(4, 135),
        "i.npy: the output would be 136 bytes",
    );
}
