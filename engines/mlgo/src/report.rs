//! Gathering the outcomes of a corpus into its files, one module at a time.

mod page;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use crate::archive::Entry;
use crate::{Bulk, Fault, Figures, example, recording, tfrecord};

const RECORDS: &str = "trace.tfrecord";
const PERFORMANCE: &str = "performance.csv";
const KEYS: &str = "keys.txt";
pub(crate) const REPORT: &str = "report.json";
pub(crate) const PAGE: &str = "report.html";
const OBJECTS: &str = "objects";
const DECISIONS: &str = "decisions";
/// What MLGO calls a module's one reward under inlining.
const KEY: &str = "default";

pub struct Row<'a> {
    /// A relative path that stays inside any folder.
    pub name: &'a str,
    pub bitcode_bytes: u64,
    pub cached: bool,
    pub entry: &'a Entry,
    pub tuned: Option<Tuned>,
}

/// In tuning, these take the place of the entry's figures.
#[derive(Clone, Copy, Default)]
pub struct Tuned {
    /// What the program keeps of the heuristic's object, and of this one.
    pub default_size: u64,
    pub size: u64,
    /// With those of a search whose object is not delivered.
    pub compiles: u32,
}

/// What is the same for all modules.
#[derive(Serialize)]
pub struct Setting<'a> {
    pub clang: &'a str,
    /// Tuning's; a trace has none, and delivers no objects.
    pub budget: Option<u32>,
    /// In tuning, what is kept of all the heuristic's objects and of all these. It is not quite the
    /// sum of the rows, since modules that shared a function may no longer do so.
    #[serde(skip)]
    pub kept: Option<[u64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<&'a Program>,
}

/// A program that was linked from the heuristic's objects, and from the tuned ones.
#[derive(Serialize)]
pub struct Program {
    pub name: String,
    pub default_size: u64,
    pub size: u64,
}

/// Sizes and decisions are those of the modules that succeeded.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub modules: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cached: u64,
    pub improved: u64,
    pub records: u64,
    pub decisions: u64,
    pub inlined: u64,
    pub overruled: u64,
    pub compiles: u64,
    pub default_size: u64,
    pub size: u64,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    setting: &'a Setting<'a>,
    totals: &'a Totals,
    modules: Vec<Success<'a>>,
    failures: Vec<Failure<'a>>,
}

#[derive(Serialize)]
struct Success<'a> {
    name: &'a str,
    bitcode_bytes: u64,
    cached: bool,
    /// Its place in the TFRecord.
    record: Option<u64>,
    reward: f64,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Failure<'a> {
    name: &'a str,
    #[serde(flatten)]
    fault: &'a Fault,
}

impl Totals {
    fn add(&mut self, figures: &Figures, cached: bool) {
        self.succeeded += 1;
        self.cached += u64::from(cached);
        self.improved += u64::from(figures.size < figures.default_size);
        self.decisions += figures.decisions;
        self.inlined += figures.inlined;
        self.overruled += figures.overruled;
        self.compiles += u64::from(figures.compiles);
        self.default_size = self.default_size.saturating_add(figures.default_size);
        self.size = self.size.saturating_add(figures.size);
    }
}

/// Writes the files in the order of `rows`. Without a record, there is no TFRecord and no table.
pub fn write(folder: &Path, setting: &Setting, rows: &[Row]) -> io::Result<Totals> {
    let mut records = BufWriter::new(File::create(folder.join(RECORDS))?);
    let mut performance = csv::Writer::from_path(folder.join(PERFORMANCE))?;
    let (mut modules, mut failures, mut recordings) = (Vec::new(), Vec::new(), Vec::new());
    let mut totals = Totals {
        modules: rows.len() as u64,
        ..Totals::default()
    };
    for &Row {
        name,
        bitcode_bytes,
        cached,
        entry,
        tuned,
    } in rows
    {
        let mut figures = match &entry.outcome {
            Ok(figures) => figures.clone(),
            Err(fault) => {
                failures.push(Failure { name, fault });
                continue;
            }
        };
        if let Some(tuned) = tuned {
            (figures.default_size, figures.size) = (tuned.default_size, tuned.size);
            figures.compiles = figures.compiles.max(tuned.compiles);
        }
        let Bulk {
            example,
            object,
            mut recording,
            ..
        } = entry.bulk()?;
        let record = (!example.is_empty()).then_some(totals.records);
        if record.is_some() {
            tfrecord::write(&mut records, &example)?;
            let name = kiln_report::inert_cell(name);
            performance.serialize((name, KEY, figures.default_size, figures.size))?;
            totals.records += 1;
        }
        if setting.budget.is_some() {
            write_nested(&folder.join(OBJECTS).join(name), &object)?;
            let answers = recording.answers().into_iter().map(i64::from);
            let answers = Vec::from_iter(answers.flat_map(i64::to_ne_bytes));
            write_nested(&folder.join(DECISIONS).join(format!("{name}.in")), &answers)?;
            recording.name = name.to_owned();
            recordings.push(recording);
        }
        totals.add(&figures, cached);
        modules.push(Success {
            name,
            bitcode_bytes,
            cached,
            record,
            reward: example::reward(figures.size, figures.default_size),
            figures,
        });
    }
    records.flush()?;
    performance.flush()?;
    if totals.records == 0 {
        fs::remove_file(folder.join(RECORDS))?;
        fs::remove_file(folder.join(PERFORMANCE))?;
    } else if setting.budget.is_none() {
        fs::write(
            folder.join(KEYS),
            format!("{KEY}\n").repeat(totals.records as usize),
        )?;
    }
    if !recordings.is_empty() {
        recording::write_index(&folder.join(DECISIONS), recordings)?;
    }
    if let Some(kept) = setting.kept {
        [totals.default_size, totals.size] = kept;
    }
    totals.failed = failures.len() as u64;
    let report = Report {
        setting,
        totals: &totals,
        modules,
        failures,
    };
    let mut file = BufWriter::new(File::create(folder.join(REPORT))?);
    serde_json::to_writer_pretty(&mut file, &report)?;
    file.flush()?;
    fs::write(folder.join(PAGE), page::render(&report))?;
    Ok(totals)
}

pub(crate) fn write_nested(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, content)
}
