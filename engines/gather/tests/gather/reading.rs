//! How few requests a gather takes, what it does with the page cache, and files that fail under it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use kiln_gather::{Engine, Error, Mode, Options, Pool, Stats, Table};
use proptest::prelude::*;
use rustix::fs::{Advice, fadvise};

use crate::denial::{Denial, denying};
use crate::numbered::{ENGINES, Numbered, evict};

#[track_caller]
fn cost(file: &Numbered, table: &Table, indices: &[i64]) -> Stats {
    let rows = table.gather(indices).wait().unwrap();
    file.check(indices, &rows);
    rows.stats
}

#[test]
fn repeats_neighbours_and_small_gaps_share_a_request_and_dense_rows_are_streamed() {
    let file = Numbered::starting_at(4096, 2048, 4096);
    for engine in ENGINES {
        let table = file.open(engine, Mode::Direct);
        let reads = |indices: &[i64]| {
            let stats = cost(&file, &table, indices);
            (stats.requests, stats.bytes_read / 4096)
        };
        assert_eq!(reads(&[]), (0, 0));
        assert_eq!(reads(&[2047, -1, 2047]), (1, 1));
        assert_eq!(reads(&[9, 500, 7, 8]), (2, 4));
        assert_eq!(reads(&[15, 10]), (1, 6));
        assert_eq!(reads(&[16, 10]), (2, 2));
        let every_other: Vec<_> = (0..1024).rev().map(|row| 2 * row).collect();
        assert_eq!(reads(&every_other), (32, 32 * 63));
    }
}

#[test]
fn auto_reads_only_what_the_page_cache_lacks_and_only_cached_fills_it() {
    let file = Numbered::starting_at(4096, 2048, 4096);
    let indices: Vec<_> = (1024..2048).collect();
    let [auto, cached] = [Mode::Auto, Mode::Cached].map(|mode| file.open(Engine::IoUring, mode));
    evict(&file.path);
    for _ in 0..2 {
        assert_eq!(cost(&file, &auto, &indices).cached_rows, 0);
    }

    let reader = File::open(&file.path).unwrap();
    fadvise(&reader, 0, None, Advice::Random).unwrap();
    (reader.read_exact_at(&mut vec![0; 512 * 4096], 1025 * 4096)).unwrap();
    let half = cost(&file, &auto, &indices);
    assert_eq!((half.cached_rows, half.bytes_read), (512, 512 * 4096));
    assert_eq!(auto.route().served_by(&half), "mmap+io_uring");

    cost(&file, &cached, &indices);
    let all = cost(&file, &auto, &indices);
    assert_eq!((all.cached_rows, all.requests), (1024, 0));
}

#[test]
fn an_index_out_of_range_is_named_with_its_position() {
    let table = Numbered::new(3, 4).open(Engine::IoUring, Mode::Auto);
    let error = table.gather(&[0_usize, 2, 3]).wait().unwrap_err();
    assert!(
        matches!(
            error,
            Error::OutOfRange {
                position: 2,
                value: 3,
                ..
            }
        ),
        "{error}"
    );
    let error = table.gather(&[i64::MIN]).wait().unwrap_err();
    assert!(error.to_string().contains(&i64::MIN.to_string()), "{error}");
}

#[test]
fn a_file_that_shrinks_is_reported_and_its_rest_still_serves() {
    for engine in ENGINES {
        for mode in [Mode::Auto, Mode::Direct, Mode::Cached] {
            let file = Numbered::new(100_000, 8);
            let table = file.open(engine, mode);
            let writer = File::options().write(true).open(&file.path).unwrap();
            writer.set_len(128 + 8 * 50_000 - 1).unwrap();
            // A sample all but surely misses the one lost row, so the copy meets SIGBUS.
            for lost in [49_999, 99_999] {
                let indices: Vec<_> = (0..40_000).chain([lost]).collect();
                let error = table.gather(&indices).wait().unwrap_err();
                assert!(
                    error.to_string().contains("table.npy: it was truncated"),
                    "{error}"
                );
            }
            cost(&file, &table, &[49_998, 1]);
        }
    }
}

#[test]
fn a_device_error_is_reported() {
    let file = Numbered::starting_at(4096, 100, 4096);
    let error = denying(Denial::Reads, || {
        let table = file.open(Engine::Pread, Mode::Direct);
        table.gather(&[0, 99]).wait().unwrap_err().to_string()
    });
    let expected = "table.npy: cannot read at byte 409600: Input/output error";
    assert!(error.contains(expected), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(48)
    })]

    #[test]
    fn any_alignment_row_size_and_gap_gives_the_rows(
        offset in 100..5000_usize,
        words in prop_oneof![1..300_i64, 65_000..66_000_i64],
        gap in prop_oneof![Just(0), 1..40_000_u64, Just(u64::MAX)],
        picks in prop::collection::vec(any::<i64>(), 0..40),
        engine in prop::sample::select(ENGINES.to_vec()),
    ) {
        let rows = 300_000 / words;
        let file = Numbered::starting_at(offset, rows, 4 * words);
        let pool = Pool::new(Options { engine, gap, ..Options::default() }).unwrap();
        let indices: Vec<_> = picks.iter().map(|pick| pick % rows).collect();
        cost(&file, &pool.open(&file.path, Mode::Direct).unwrap(), &indices);
    }
}
