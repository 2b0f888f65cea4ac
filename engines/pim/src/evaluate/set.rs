//! A set of samples in one or more files, and its labels. Only their headers are kept in memory.

use std::ops::Range;
use std::path::{Path, PathBuf};

use kiln_pim_machine::bundle::Interface;
use kiln_pim_machine::samples::{self, Element, Port};

use super::score::Classes;
use crate::error::Error;
use crate::request::SampleSet;

/// Labels are checked this many at a time.
const LABELS_AT_ONCE: usize = 1 << 16;

pub(crate) struct OpenSet {
    /// Each file, with the numbers that its samples have in the whole set.
    pub shards: Vec<(PathBuf, Range<usize>)>,
    pub labels: Option<Labels>,
    pub classes: Option<Classes>,
}

pub(crate) struct Labels {
    file: PathBuf,
    shape: Vec<usize>,
    max_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum LabelProblem {
    #[error("there are {labels} labels for {samples} samples; give one for each, in their order")]
    Count { labels: usize, samples: usize },
    #[error(
        "the model's output is a single number, and has no classes to compare; leave out --labels"
    )]
    NoClasses,
    #[error(
        "the labels have the shape {shape:?}, but the model's output calls for {positions} for each sample; save class numbers, not one-hot rows"
    )]
    Shape { shape: Vec<usize>, positions: usize },
    #[error("sample {sample} has the label {label}, but the model's {classes} classes are numbered from 0 to {}", classes - 1)]
    Range {
        sample: usize,
        label: f32,
        classes: usize,
    },
}

impl OpenSet {
    /// The first of the files' samples has the number `first`.
    pub(crate) fn new(
        set: &SampleSet,
        first: usize,
        interface: &Interface,
        max_bytes: u64,
    ) -> Result<Self, Error> {
        let (mut shards, mut end) = (Vec::new(), first);
        for path in &set.shards {
            let start = end;
            end += samples::count(path, &interface.input_ports())?;
            shards.push((path.clone(), start..end));
        }
        let mut candidates = Classes::candidates(interface).into_iter();
        let Some(file) = set.labels.clone() else {
            return Ok(Self {
                shards,
                labels: None,
                classes: candidates.next(),
            });
        };
        let labels = Labels {
            shape: samples::shapes(&file, &["labels"])?.remove(0),
            file,
            max_bytes,
        };
        let usual = candidates.as_slice().first().map(Classes::positions);
        let positions = usual.ok_or_else(|| labels.refuse(LabelProblem::NoClasses))?;
        let classes =
            candidates.find(|it| it.positions() == labels.row().iter().product::<usize>());
        let misfit = || {
            labels.refuse(LabelProblem::Shape {
                shape: labels.shape.clone(),
                positions,
            })
        };
        Ok(Self {
            shards,
            classes: Some(classes.ok_or_else(misfit)?),
            labels: Some(labels),
        })
    }

    pub(crate) fn samples(&self) -> usize {
        self.shards.last().map_or(0, |(_, numbers)| numbers.end)
    }

    /// Whether the whole set has one label for each sample, and each is a class.
    pub(crate) fn check_labels(&self) -> Result<(), Error> {
        let Some((labels, classes)) = self.labels.as_ref().zip(self.classes.as_ref()) else {
            return Ok(());
        };
        let (count, samples) = (labels.shape.first().copied().unwrap_or(1), self.samples());
        if count != samples {
            return Err(labels.refuse(LabelProblem::Count {
                labels: count,
                samples,
            }));
        }
        for numbers in crate::layout::pieces(0..samples, LABELS_AT_ONCE / classes.positions()) {
            for (sample, row) in numbers.clone().zip(labels.read(numbers)?) {
                if let Some(&label) = row
                    .iter()
                    .find(|&&it| it < 0.0 || it as usize >= classes.count)
                {
                    return Err(labels.refuse(LabelProblem::Range {
                        sample,
                        label,
                        classes: classes.count,
                    }));
                }
            }
        }
        Ok(())
    }
}

impl Labels {
    fn row(&self) -> &[usize] {
        self.shape.get(1..).unwrap_or_default()
    }

    pub(crate) fn read(&self, numbers: Range<usize>) -> Result<Vec<Vec<f32>>, Error> {
        let (shape, mut rows) = (&[&[1], self.row()].concat(), Vec::new());
        let ports = [Port {
            name: "labels",
            shape,
            element: Element::Integer,
        }];
        samples::read_in_batches(
            &self.file,
            &ports,
            numbers,
            usize::MAX,
            self.max_bytes,
            |batch| {
                rows.extend(batch.into_iter().flatten());
                Ok::<_, Error>(())
            },
        )?;
        Ok(rows)
    }

    fn refuse(&self, problem: LabelProblem) -> Error {
        Error::Labels {
            file: self.file.clone(),
            problem,
        }
    }
}

/// The files of samples in a folder, by name. Hidden ones are a file manager's, and not the user's.
pub fn shards_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let name = PathBuf::from(entry?.file_name());
        let is_array =
            |it: &std::ffi::OsStr| it.eq_ignore_ascii_case("npy") || it.eq_ignore_ascii_case("npz");
        if name.extension().is_some_and(is_array) && !name.to_string_lossy().starts_with('.') {
            names.push(name);
        }
    }
    names.sort_by(|a, b| natord::compare(&a.to_string_lossy(), &b.to_string_lossy()));
    Ok(names)
}
