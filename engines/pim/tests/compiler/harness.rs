//! Runs the engine in a folder of its own.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use kiln_pim::{
    Error, Event, Model, Options, REPORT_FILE, REPORT_PAGE, Request, Samples, Summary, Target,
};
use kiln_pim_machine::bundle::{LAYOUT_FILE, MEMORY_FILE, PROGRAM_FILE, WEIGHTS_FILE};
use kiln_pim_machine::samples::{self, Port};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub(crate) struct Outcome {
    pub result: Result<Summary, Error>,
    pub warnings: Vec<String>,
    pub folder: TempDir,
}

pub(crate) fn count(number: usize) -> NonZeroUsize {
    NonZeroUsize::new(number).expect("the count is positive")
}

/// A request for the tiny network, verified, with a short search.
pub(crate) fn tiny(target: Target) -> Request {
    let options = Options {
        evaluation_budget: count(40),
        ..Options::default()
    };
    Request {
        model: Model::Zoo("tiny".into()),
        target,
        calibration: None,
        verify: Some(Samples::Seeded(3)),
        options,
    }
}

pub(crate) fn run(request: &Request) -> Outcome {
    let (folder, warnings) = (
        TempDir::new().expect("a temporary folder"),
        Mutex::new(Vec::new()),
    );
    let result = kiln_pim::run(request, folder.path(), &|event| {
        if let Event::Warning(warning) = event {
            warnings.lock().expect("no observer panics").push(warning);
        }
    });
    Outcome {
        result,
        warnings: warnings.into_inner().expect("no observer panics"),
        folder,
    }
}

/// Runs `request` on a model in memory instead of its own.
pub(crate) fn run_model(model: &kiln_pim_model::Model, request: Request) -> Outcome {
    let file = NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, model.bytes()).expect("the model is written");
    run(&Request {
        model: Model::File(file.path().to_owned()),
        ..request
    })
}

/// The files of a bundle that has no prefix.
pub(crate) const FILES: [&str; 4] = [PROGRAM_FILE, LAYOUT_FILE, WEIGHTS_FILE, MEMORY_FILE];

/// A file of samples for a model with one input.
pub(crate) struct SampleFile(NamedTempFile);

impl SampleFile {
    /// Each value is `shape(element, draw)`, where the draws are spread evenly from -1 to 1.
    pub(crate) fn new(count: usize, dims: &[usize], shape: impl Fn(usize, f32) -> f32) -> Self {
        let mut state = count as u32;
        let mut draw = || {
            state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            (state >> 8) as f32 / (1 << 23) as f32 - 1.0
        };
        let elements = dims.iter().product();
        let sample = |_| vec![(0..elements).map(|at| shape(at, draw())).collect()];
        let rows: Vec<_> = (0..count).map(sample).collect();
        let file = NamedTempFile::new().expect("a temporary file");
        let port = Port::floats("x", dims);
        samples::write(file.path(), &[port], &rows).expect("the samples are written");
        Self(file)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}

pub(crate) fn rows(path: &Path, dims: &[usize]) -> Vec<Vec<f32>> {
    let rows = samples::read(path, &[Port::floats("y", dims)], samples::DEFAULT_MAX_BYTES);
    rows.expect("the array is readable").concat()
}

impl Outcome {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.folder.path().join(name).exists()
    }

    /// The message of a run whose program was exact, and too far from the float model.
    #[track_caller]
    pub(crate) fn inaccuracy(&self) -> String {
        let error = self.result.as_ref().expect_err("the job fails");
        assert!(matches!(error, Error::Verification(_)), "{error}");
        let verification = &self.report()["verification"];
        assert_eq!(
            (&verification["bit_exact"], &verification["passed"]),
            (&true.into(), &false.into())
        );
        assert!(self.text(REPORT_PAGE).contains("Verification failed"));
        error.to_string()
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.folder.path().join(name))
            .unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The rows of a file that has one array, of this shape.
    pub(crate) fn rows(&self, name: &str, dims: &[usize]) -> Vec<Vec<f32>> {
        rows(&self.folder.path().join(name), dims)
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into_owned()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).expect("the file is JSON")
    }

    pub(crate) fn report(&self) -> Value {
        self.json(REPORT_FILE)
    }

    /// The summary of a run whose program equalled the integer reference, and kept its promised pace.
    #[track_caller]
    pub(crate) fn verified(&self) -> &Summary {
        self.verified_within(0.03)
    }

    #[track_caller]
    pub(crate) fn verified_within(&self, error: f64) -> &Summary {
        let summary = self
            .result
            .as_ref()
            .unwrap_or_else(|error| panic!("{error}"));
        assert!(
            summary
                .verification
                .as_ref()
                .is_some_and(|verification| verification.bit_exact)
        );
        let ratio = summary.interval_ns / summary.simulated.interval_ns.expect("it was simulated");
        assert!(
            (ratio - 1.0).abs() <= error,
            "the prediction is {ratio} of the simulator's"
        );
        summary
    }

    /// The message of a run that was refused as bad input.
    #[track_caller]
    pub(crate) fn refusal(&self) -> String {
        let error = self.result.as_ref().expect_err("the request is refused");
        assert!(error.is_bad_input(), "{error}");
        error.to_string()
    }
}
