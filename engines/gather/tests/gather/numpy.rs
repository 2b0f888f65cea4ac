//! The result equals `numpy.load(table)[index]`, for random files and on every route.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use kiln_gather::{Engine, GatherLimits, IndexFile, Mode, NpyFile, Route, Selection, Stats};

use crate::denial::{Denial, denying};
use crate::numbered::{evict, folder, pool};

const CASES: usize = 100;

fn cases_py(arguments: &[&str], folder: &Path) -> String {
    let script = r#". ../../scripts/path.sh && exec python3 tests/gather/cases.py "$@""#;
    let mut command = Command::new("bash");
    command.args(["-c", script, "bash", arguments[0]]);
    let output = command.arg(folder).args(&arguments[1..]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{printed}\n`make test` provides NumPy"
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Each test has cases of its own. Another `GATHER_SEED` draws others.
fn agrees_with_numpy(engine: Engine, mode: Mode, warm: bool) -> (Route, Stats) {
    let base = std::env::var("GATHER_SEED").unwrap_or_else(|_| "1".into());
    let seed = format!("{base}{}{}{}", engine as u8, mode as u8, u8::from(warm));
    let (folder, pool) = (folder(), pool(engine));
    cases_py(&["write", &seed, &CASES.to_string()], folder.path());
    let (mut last_route, mut total) = (None, Stats::default());
    for number in 0..CASES {
        let path = |part: &str| folder.path().join(format!("{number}.{part}.npy"));
        // The small amount cuts most outputs into several windows.
        for memory in [100_000, 1 << 30] {
            let table = NpyFile::open(&path("table")).unwrap();
            if !warm {
                evict(&path("table"));
            }
            let index = IndexFile::new(NpyFile::open(&path("index")).unwrap()).unwrap();
            let selection = Selection::new(table, index, GatherLimits::default()).unwrap();
            let sink = File::create(path(&format!("out-{memory}"))).unwrap();
            let (route, stats) = selection
                .save(&pool, mode, memory, sink, |_, _| {})
                .unwrap();
            last_route = Some(route);
            total += stats;
        }
    }
    let checked = cases_py(&["check"], folder.path());
    assert_eq!(checked.trim(), (2 * CASES).to_string());
    (last_route.unwrap(), total)
}

#[track_caller]
fn assert_read_by((route, stats): (Route, Stats), engine: Engine, direct: bool) -> Route {
    let found = (route.engine, route.direct_alignment.is_some());
    assert_eq!(found, (engine, direct), "{route}");
    assert!(stats.requests > 0);
    route
}

#[test]
fn through_io_uring_directly() {
    let run = agrees_with_numpy(Engine::IoUring, Mode::Direct, true);
    assert_eq!(run.1.cached_rows, 0);
    assert_eq!(assert_read_by(run, Engine::IoUring, true).fallback, None);
}

#[test]
fn through_io_uring_and_the_page_cache() {
    let run = agrees_with_numpy(Engine::IoUring, Mode::Cached, false);
    assert_read_by(run, Engine::IoUring, false);
}

#[test]
fn through_pread() {
    let run = agrees_with_numpy(Engine::Pread, Mode::Auto, false);
    assert_eq!(assert_read_by(run, Engine::Pread, true).fallback, None);
}

#[test]
fn from_a_warm_page_cache() {
    let (_, stats) = agrees_with_numpy(Engine::IoUring, Mode::Auto, true);
    assert!(stats.cached_rows > stats.requests, "{stats:?}");
}

#[test]
fn where_io_uring_is_forbidden() {
    let run = denying(Denial::IoUring, || {
        agrees_with_numpy(Engine::IoUring, Mode::Direct, true)
    });
    let said = assert_read_by(run, Engine::Pread, true).to_string();
    assert!(said.contains("because io_uring is forbidden"), "{said}");
}

#[test]
fn where_o_direct_is_refused() {
    let run = denying(Denial::DirectIo, || {
        agrees_with_numpy(Engine::IoUring, Mode::Direct, true)
    });
    let said = assert_read_by(run, Engine::Pread, false).to_string();
    assert!(said.contains("because O_DIRECT is refused"), "{said}");
}

#[test]
fn where_buffers_cannot_be_registered() {
    let gather = || agrees_with_numpy(Engine::IoUring, Mode::Direct, true);
    let said = assert_read_by(denying(Denial::Registration, gather), Engine::IoUring, true);
    assert!(said.to_string().contains("ulimit -l"), "{said}");
}
