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

mod analog;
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
mod goal;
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
mod saved;
mod schedule;
mod search;
mod segment;
mod select;
mod source;
mod stopwatch;
mod tile;
mod verify;

pub use kiln_pim_device::Device;
pub use kiln_pim_machine::target::Target;

use backend::{Backend, Lowered};
use chip::Chip;
pub use cost::bound::Bounds;
pub use destination::run;
pub use error::Error;
pub use evaluate::{
    Evaluation, LabelProblem, Split, TALLY_FILE, evaluate_part, shards_in, split_chain_evaluation,
    split_evaluation,
};
pub use execute::Executable;
pub use job::{REPORT_FILE, REPORT_PAGE, Summary, check_inputs, run_in_scratch};
use quantise::network::Network;
pub use report::{CalibrationSource, Costs, DeviceReport, Resources, SampleSource, Simulated};
pub use request::{
    CompilerLimits, DEFAULT_MAX_ERROR, DEFAULT_WEIGHT_ERROR, Evaluate, Event, Labels, Model,
    Objective, Observer, Options, Request, SampleSet, Samples, Stages, Transfers, UnknownLimit,
    WeightBits,
};
use search::Search;
pub use segment::{
    Chips, Computed, Link, MAX_SEGMENTS, Reload, SegmentOptions, compile_segment, join_segments,
    split_segments,
};
use select::{Facts, Selection};
use stopwatch::Timers;
pub use verify::{LayerAccuracy, OutputAccuracy, Verification};

/// A digest of the engine's sources. Results are only comparable, and cached, within one version.
pub const VERSION: &str = env!("KILN_PIM_VERSION");

/// Everything that the passes made. Selection may have failed, and can still be reported.
struct Compilation {
    network: Network,
    search: Search,
    facts: Vec<Facts>,
    selection: Selection<Lowered>,
    measurements: Vec<backend::Measurement>,
}

/// The network comes from passes 1 and 2, import and quantisation, which [`source::Source`] runs.
fn compile(
    network: Network,
    chip: &Chip,
    options: &Options,
    timers: &Timers,
    observer: Observer,
) -> Result<Compilation, Error> {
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
    let facts = backend.facts(&search);
    let selection = select::select(&facts, options.selection_margin, |winner| {
        backend.lower(&search.candidates[winner].schedule)
    });

    Ok(Compilation {
        measurements: backend.measurements,
        network,
        search,
        facts,
        selection,
    })
}
