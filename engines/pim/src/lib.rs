//! Compiles a neural network into a pipeline for a many-core crossbar chip.
//!
//! [`run`] goes from files to files. `compile`, below, is the compiler alone, and reads as its passes.
//!
//! ```
//! use kiln_pim::{Model, Options, Request, Samples, Target};
//!
//! let request = Request {
//!     model: Model::Zoo("tiny".into()),
//!     target: Target::builtin("mesh64").unwrap(),
//!     calibration: None,
//!     verify: Some(Samples::Seeded(2)),
//!     options: Options::default(),
//! };
//! let folder = tempfile::tempdir()?;
//! let summary = kiln_pim::run(&request, folder.path(), &|_| {})?;
//! assert!(summary.verification.unwrap().bit_exact);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod chip;
mod cost;
mod destination;
mod error;
mod evaluate;
mod execute;
mod export;
#[cfg(test)]
mod fixture;
mod frames;
mod id;
mod inputs;
mod job;
mod kernel;
mod layout;
mod lower;
mod mapping;
mod masked;
mod quantise;
mod realise;
mod report;
mod request;
mod schedule;
mod search;
mod select;
mod stopwatch;
mod tile;
mod verify;

pub use kiln_pim_machine::target::Target;

use backend::{Backend, Lowered};
use chip::Chip;
pub use destination::run;
pub use error::Error;
pub use evaluate::{
    Evaluation, LabelProblem, Split, TALLY_FILE, evaluate_part, shards_in, split_evaluation,
};
pub use execute::Executable;
use inputs::Inputs;
pub use job::{REPORT_FILE, REPORT_PAGE, Summary, check_inputs, run_in_scratch};
use quantise::Calibration;
use quantise::network::Network;
pub use report::{CalibrationSource, Resources, SampleSource, Simulated};
pub use request::{
    CompilerLimits, DEFAULT_MAX_ERROR, Evaluate, Event, Model, Observer, Options, Request,
    SampleSet, Samples, Stages, Transfers, UnknownLimit,
};
use search::Search;
use select::Selection;
use stopwatch::Timers;
pub use verify::{LayerAccuracy, OutputAccuracy, Verification};

/// A digest of the engine's sources. Results are only comparable, and cached, within one version.
pub const VERSION: &str = env!("KILN_PIM_VERSION");

/// Everything that the passes made. Selection may have failed, and can still be reported.
struct Compilation {
    calibration: Calibration,
    network: Network,
    search: Search,
    selection: Selection<Lowered>,
    measurements: Vec<backend::Measurement>,
}

/// The graph in `inputs` comes from pass 1, which is the `kiln-pim-model` crate.
fn compile(
    inputs: &Inputs,
    chip: &Chip,
    options: &Options,
    timers: &Timers,
    observer: Observer,
) -> Result<Compilation, Error> {
    // Pass 2.
    observer(Event::progress("quantise", 0, 1));
    let (graph, samples) = (&inputs.graph, &inputs.calibration);
    let calibration = Calibration::measure(graph, samples)?;
    let network = match &options.evaluate {
        Some(Evaluate::Parts { network, .. }) => evaluate::load_network(network, graph)?,
        _ => quantise::quantise(graph, &calibration, samples, inputs.tolerable_error),
    };

    // Pass 5, which drives passes 3, 4, 6 and 7: it tiles, schedules, realises and costs.
    let search = search::search(&network, chip, options, timers, observer)?;

    // Pass 8.
    observer(Event::progress("lower", 0, 1));
    let mut backend = Backend {
        chip,
        network: &network,
        options,
        timers,
        measurements: Vec::new(),
    };
    let facts: Vec<_> = search
        .candidates
        .iter()
        .map(search::Candidate::facts)
        .collect();
    let selection = select::select(&facts, options.selection_margin, |winner| {
        backend.lower(&search.candidates[winner].schedule)
    });

    Ok(Compilation {
        measurements: backend.measurements,
        calibration,
        network,
        search,
        selection,
    })
}
