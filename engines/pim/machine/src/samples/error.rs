//! Why a file of samples was refused.

use std::io;
use std::path::{Path, PathBuf};

use kiln_npy::Dtype;
use zip::result::ZipError;

/// It is always the user's to fix.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct SampleError {
    pub file: PathBuf,
    pub problem: SampleProblem,
}

#[derive(Debug, thiserror::Error)]
pub enum SampleProblem {
    #[error("the file cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("the model has {} inputs, so it needs an .npz file; use numpy.savez with the names {}", ports.len(), quoted(ports))]
    NeedsArchive { ports: Vec<String> },
    #[error("the .npz file is truncated or damaged ({0}); save it again")]
    DamagedArchive(#[from] ZipError),
    #[error(
        "this archive holds no NumPy arrays; save the samples with numpy.save, \
         after .numpy() if they are a PyTorch tensor"
    )]
    NoArrays,
    #[error(
        "there is no array for input `{port}`, only {}; name each array after its input",
        quoted(arrays)
    )]
    MissingArray { port: String, arrays: Vec<String> },
    #[error("there are {} samples of `{}` but {} of `{}`; give each input equally many", counts[0], ports[0], counts[1], ports[1])]
    UnequalCounts {
        ports: [String; 2],
        counts: [usize; 2],
    },
    #[error(
        "the samples are all zeros, which set no scale and test nothing; \
         save real inputs of the model"
    )]
    AllZeros,
    #[error(
        "input `{port}` is all zeros, which gives it no scale; add a sample in which it is not"
    )]
    ZeroInput { port: String },
    #[error(transparent)]
    Array(#[from] ArrayError),
    #[error("in `{name}`, {error}")]
    ArchivedArray {
        name: String,
        error: Box<ArrayError>,
    },
}

impl SampleProblem {
    pub fn in_file(self, file: &Path) -> SampleError {
        SampleError {
            file: file.to_owned(),
            problem: self,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ArrayError {
    #[error("the array cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("the array is truncated; save it again")]
    Truncated,
    #[error("this is not a NumPy file; save the samples with numpy.save")]
    NotNpy,
    #[error("the .npy header is truncated or damaged; save the array again")]
    DamagedHeader,
    #[error("the array holds records; save a plain array of float32")]
    Records,
    #[error("the array holds {}int{bits}; normalise it as the model expects and save it as float32", if *signed { "" } else { "u" })]
    Integers { signed: bool, bits: u64 },
    #[error("the array holds the type '|O'; save it as float32")]
    Objects,
    #[error("the array holds the type '{0}'; save it as float32")]
    OtherType(Dtype),
    #[error("the array is empty; give at least one sample")]
    Empty,
    #[error(
        "the array has the shape {shape:?}, but input `{port}` needs {}",
        shape_advice(shape, row)
    )]
    Shape {
        shape: Vec<usize>,
        port: String,
        row: Vec<usize>,
    },
    #[error(
        "{samples} samples are over the limit of {limit} bytes; use fewer, or raise `sample_bytes`"
    )]
    TooLarge { samples: usize, limit: u64 },
    #[error(
        "element {element} of sample {sample} is {value}; every value must be a finite float32"
    )]
    NotFinite {
        element: usize,
        sample: usize,
        value: f32,
    },
    #[error(
        "element {element} of sample {sample} is {value}, but input `{port}` takes whole numbers \
         from {} to {}", range[0], range[1]
    )]
    NotInRange {
        element: usize,
        sample: usize,
        value: f32,
        port: String,
        range: [i64; 2],
    },
}

impl From<io::Error> for ArrayError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Unreadable(error),
        }
    }
}

/// The shape of a stack of `row`s, and how to get there from `shape`.
fn shape_advice(shape: &[usize], row: &[usize]) -> String {
    let tail = &shape[shape.len().saturating_sub(row.len())..];
    let sorted = |dims: &[usize]| {
        let mut dims = dims.to_vec();
        dims.sort_unstable();
        dims
    };
    let advice = if tail != row && sorted(tail) == sorted(row) {
        "put its axes in that order with numpy.transpose"
    } else {
        "save the samples in that shape"
    };
    let wanted: String = row.iter().map(|dim| format!(", {dim}")).collect();
    format!("[samples{wanted}]; {advice}")
}

fn quoted(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ")
}
