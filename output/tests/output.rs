//! What a run does to the folder or the files that it is pointed at.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kiln_output::Outcome::{Failed, Succeeded};
use kiln_output::{Folder, MANIFEST, NamedFiles, Outcome, Result, Sources};
use tempfile::TempDir;
use walkdir::WalkDir;

struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, files: &str) {
        write(self.0.path(), files);
    }

    fn folder(&self, declared: &str, inputs: &str) -> Folder {
        let inputs = inputs.split_whitespace().map(|name| self.path(name));
        Folder::new(
            self.0.path(),
            "compile",
            declared.split_whitespace(),
            inputs.collect(),
        )
    }

    fn run(&self, declared: &str, files: &str, outcome: Outcome) -> Result<Vec<PathBuf>> {
        run(&self.folder(declared, ""), files, outcome)
    }

    /// Everything but the manifests, in the form that `write` takes.
    fn holds(&self) -> String {
        let walk = WalkDir::new(&self.0).min_depth(1).sort_by_file_name();
        let describe = |entry: walkdir::DirEntry| {
            let path = entry.path();
            let name = path.strip_prefix(&self.0).unwrap().display();
            if let Ok(target) = path.read_link() {
                Some(format!("{name}>{}", target.display()))
            } else if let Ok(mut inside) = path.read_dir() {
                inside.next().is_none().then(|| format!("{name}/"))
            } else {
                let content = fs::read_to_string(path).unwrap();
                (!path.ends_with(MANIFEST)).then(|| format!("{name}={content}"))
            }
        };
        Vec::from_iter(walk.into_iter().flatten().filter_map(describe)).join(" ")
    }
}

/// Each word is `FILE=CONTENT`, `LINK>TARGET` or `FOLDER/`.
fn write(root: &Path, files: &str) {
    for word in files.split_whitespace() {
        let (name, rest) = word.split_once(['=', '>']).unwrap_or((word, ""));
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match word {
            _ if word.contains('=') => fs::write(path, rest).unwrap(),
            _ if word.contains('>') => symlink(rest, path).unwrap(),
            _ => fs::create_dir(path).unwrap(),
        }
    }
}

fn run(folder: &Folder, files: &str, outcome: Outcome) -> Result<Vec<PathBuf>> {
    let staging = folder.stage()?;
    write(staging.path(), files);
    folder.commit(staging, outcome)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_rerun_replaces_the_earlier_set_and_nothing_else() {
    let disk = Disk::new();
    disk.put("notes=mine empty/");
    let first = "report=1 ir=1 objects/a/x=1 objects/l>a/x empty/y=1";
    disk.run("report objects", first, Succeeded).unwrap();
    disk.run("other", "other=o", Succeeded).unwrap();
    disk.put("objects/added=mine");
    disk.folder("report objects", "").check().unwrap();
    let written = disk.run("report objects", "report=2 objects/b=2", Succeeded);
    assert_eq!(
        written.unwrap(),
        ["objects/b", "report"].map(|name| disk.path(name))
    );
    let all = "empty/ notes=mine objects/added=mine objects/b=2 other=o report=2";
    assert_eq!(disk.holds(), all);
}

#[test]
fn runs_that_declare_one_folder_replace_each_other_whatever_they_put_in_it() {
    let disk = Disk::new();
    for files in ["d/1=a", "d/2/x=b", "d/2=c", "d>e", "d/2/y=d", "d/"] {
        disk.folder("d", "").check().unwrap();
        disk.run("d", files, Succeeded).unwrap();
        assert_eq!(disk.holds(), files);
    }
}

#[test]
fn what_kiln_did_not_write_is_refused_before_the_work_and_after_it() {
    for (there, name, files) in [
        ("report=mine", "report", "a=1 report=1"),
        ("report>nowhere", "report", "a=1 report=1"),
        ("report/x=mine", "report", "a=1 report=1"),
        ("d=mine", "d/x", "a=1 d/x=1"),
        ("d/x=mine", "d", "a=1 d/x=1"),
        ("d>e e/", "d/x", "a=1 d/x=1"),
    ] {
        let disk = Disk::new();
        disk.put(there);
        refused(disk.folder(name, "").check(), "no record");
        for outcome in [Succeeded, Failed] {
            refused(disk.run("", files, outcome), "no record");
        }
        assert_eq!(disk.holds(), there);
    }
}

#[test]
fn a_run_of_another_sort_is_no_rerun() {
    let disk = Disk::new();
    disk.run("", "program=1 report=1", Succeeded).unwrap();
    let sweep = |name| Folder::new(disk.0.path(), "sweep", [name], Sources::default());
    refused(sweep("report").check(), "a run of `compile`");
    refused(
        run(&sweep("table"), "report=2", Succeeded),
        "a run of `compile`",
    );
    run(&sweep("table"), "table=2", Succeeded).unwrap();
    assert_eq!(disk.holds(), "program=1 report=1 table=2");
}

#[test]
fn a_file_that_the_user_has_edited_is_the_users() {
    let disk = Disk::new();
    disk.run("", "chip=1 ir=1 report=1", Succeeded).unwrap();
    disk.put("chip=2 ir=2");
    refused(disk.folder("chip report", "").check(), "has changed");
    refused(disk.run("", "chip=3 report=3", Succeeded), "has changed");
    assert_eq!(disk.holds(), "chip=2 ir=2 report=1");
    disk.run("", "report=3", Succeeded).unwrap();
    assert_eq!(disk.holds(), "chip=2 ir=2 report=3");
}

#[test]
fn an_input_is_neither_replaced_nor_removed_although_kiln_wrote_it() {
    let disk = Disk::new();
    disk.run("", "chip=1 d/x=1 log=1", Succeeded).unwrap();
    disk.put("alias>chip");
    for (name, input) in [("chip", "alias"), ("d", "d/x"), ("d/x", "d")] {
        refused(disk.folder(name, input).check(), "one of the inputs");
    }
    let reader = disk.folder("log", "chip");
    refused(run(&reader, "chip=2", Succeeded), "one of the inputs");
    run(&reader, "log=2", Succeeded).unwrap();
    assert_eq!(disk.holds(), "alias>chip chip=1 log=2");
    disk.run("", "chip=3", Succeeded).unwrap();
}

#[test]
fn a_failed_run_goes_beside_a_good_result_until_the_next_good_run() {
    let disk = Disk::new();
    let run = |files, outcome| disk.run("program report", files, outcome).unwrap();
    run("report=0 extra=0", Failed);
    run("report=1", Failed);
    assert_eq!(disk.holds(), "report=1");
    run("program=2 report=2", Succeeded);
    run("program=3 report=3", Failed);
    assert_eq!(run("report=4", Failed), [disk.path("failed-run/report")]);
    assert_eq!(disk.holds(), "failed-run/report=4 program=2 report=2");
    run("program=5 report=5", Succeeded);
    assert_eq!(disk.holds(), "program=5 report=5");
    run("", Failed);
    assert_eq!(disk.holds(), "program=5 report=5");
}

#[test]
fn nothing_is_removed_through_a_link_or_on_a_damaged_manifests_word() {
    let disk = Disk::new();
    disk.run("", "d/x=1 report=1", Succeeded).unwrap();
    fs::rename(disk.path("d"), disk.path("kept")).unwrap();
    disk.put("d>kept");
    disk.run("", "report=2", Succeeded).unwrap();
    assert_eq!(disk.holds(), "d>kept kept/x=1 report=2");

    let manifest = fs::read_to_string(disk.path(MANIFEST)).unwrap();
    for damaged in [manifest.replace("report", "../report"), "{".into()] {
        fs::write(disk.path(MANIFEST), damaged).unwrap();
        refused(disk.run("", "report=3", Succeeded), "damaged");
    }
    refused(
        Disk::new().run("", ".kiln-files.json=x", Succeeded),
        "own records",
    );
}

#[test]
fn staging_goes_when_dropped_or_abandoned_and_not_while_in_use() {
    let disk = Disk::new();
    disk.put(".kiln-partial-killed/files/half=x");
    let folder = disk.folder("", "");
    let first = folder.stage().unwrap();
    write(first.path(), "a=1");
    drop(folder.stage().unwrap());
    folder.commit(first, Succeeded).unwrap();
    assert_eq!(disk.holds(), "a=1");
}

#[test]
fn runs_that_end_at_once_leave_one_whole_set() {
    let disk = Disk::new();
    std::thread::scope(|scope| {
        for n in 0..8 {
            let (disk, files) = (&disk, format!("a={n} b={n} only{n}={n}"));
            scope.spawn(move || disk.run("", &files, Succeeded).unwrap());
        }
    });
    let n = fs::read_to_string(disk.path("a")).unwrap();
    assert_eq!(disk.holds(), format!("a={n} b={n} only{n}={n}"));
}

#[test]
fn a_named_file_is_replaced_unless_it_is_an_input_or_the_run_failed() {
    let disk = Disk::new();
    disk.put("input=mine records=mine d/");
    let sources = Sources::from_iter([disk.path("input")]);
    let named = |names: &[&str]| NamedFiles::new(names.iter().map(|it| disk.path(it)), &sources);
    refused(named(&["d/../input"]), "one of the inputs");
    refused(named(&["x", "d/../x"]), "two outputs");
    refused(named(&["d"]), "a folder");
    refused(named(&["input/x"]), "this is a file");

    let run = |indices: &[usize], content: &str, outcome| {
        let mut files = named(&["records", "report"]).unwrap();
        for &index in indices {
            fs::write(files.stage(index).unwrap(), content).unwrap();
        }
        files.commit(outcome).unwrap();
        disk.holds().replace("d/ ", "").replace("input=mine ", "")
    };
    assert_eq!(run(&[0, 1], "1", Succeeded), "records=1 report=1");
    assert_eq!(
        run(&[1], "2", Failed),
        "failed-run/report=2 records=1 report=1"
    );
    assert_eq!(run(&[0, 1], "3", Succeeded), "records=3 report=3");
}
