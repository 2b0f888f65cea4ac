//! An engine's version, which keys its cached results, follows all that it is built from.

#[allow(dead_code, reason = "`export` is for build scripts")]
#[path = "../../../engines/source_digest.rs"]
mod source_digest;

use std::fs;

use source_digest::Sources;

use crate::rig::*;

const WORKSPACE: &str = "[workspace.dependencies]\nreport = { path = 'report' }\nserde = '1'\n";
const ENGINE: &str = "[dependencies]
report.workspace = true
serde.workspace = true
model = { path = 'model' }
";

async fn workspace() -> Sandbox {
    let sandbox = Sandbox::new().await;
    sandbox.write("Cargo.toml", WORKSPACE);
    sandbox.write("engine/Cargo.toml", ENGINE);
    let files = "Cargo.lock engine/src/lib.rs engine/data/chip.json engine/tests/all.rs \
        engine/model/Cargo.toml engine/model/src/lib.rs report/Cargo.toml report/src/lib.rs \
        other/Cargo.toml other/src/lib.rs extra/table.txt";
    for file in files.split_whitespace() {
        sandbox.write(file, "");
    }
    sandbox
}

fn version(sandbox: &Sandbox) -> std::io::Result<String> {
    Sources::find(&sandbox.path("engine"), &[".", "../extra"])?.digest()
}

#[tokio::test]
async fn a_version_changes_with_every_source_and_with_nothing_else() {
    let sandbox = workspace().await;
    assert_eq!(
        version(&sandbox).unwrap(),
        version(&workspace().await).unwrap()
    );
    for (file, counts) in [
        ("Cargo.lock", true),
        ("Cargo.toml", true),
        ("engine/src/lib.rs", true),
        ("engine/data/chip.json", true),
        ("engine/model/src/lib.rs", true),
        ("report/Cargo.toml", true),
        ("report/src/lib.rs", true),
        ("extra/table.txt", true),
        ("engine/tests/all.rs", false),
        ("other/src/lib.rs", false),
    ] {
        let before = version(&sandbox).unwrap();
        sandbox.write(file, sandbox.read(file) + "\n");
        assert_eq!(version(&sandbox).unwrap() != before, counts, "{file}");
    }
}

#[tokio::test]
async fn a_source_that_has_moved_fails_the_build() {
    for folder in ["extra", "report", "engine/model"] {
        let sandbox = workspace().await;
        fs::rename(sandbox.path(folder), sandbox.path("moved")).unwrap();
        assert_contains(version(&sandbox).unwrap_err(), folder);
    }
}

#[test]
fn each_engine_of_this_build_has_the_version_of_its_sources() {
    for (folder, built) in [
        ("gather", kiln_gather::VERSION),
        ("mlgo", kiln_mlgo::VERSION),
    ] {
        let sources = Sources::find(&in_repository("engines").join(folder), &["."]);
        assert_eq!(sources.unwrap().digest().unwrap(), built, "{folder}");
    }
}
