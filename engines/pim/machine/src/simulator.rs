//! Times a program as pimsim-nn does, but from event to event instead of cycle by cycle.
//!
//! No values are computed. `docs/pim-targets.md` states the rules, and where they flatter a figure.

mod caveats;
mod deadlock;
mod decode;
mod energy;
mod engine;
mod hazard;
mod issue;
mod perfetto;
mod plan;
mod steady;
mod time;
mod timeline;
mod transfer;

use serde::Serialize;

pub use energy::Energy;
pub use timeline::{InstructionSpan, Timeline, Track};

use crate::executor::Site;
use crate::isa::{CoreId, CoreProgram, Program, ProgramError};
use crate::listing::{Listing, Quirk};
use crate::target::Target;
use engine::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Each core runs its instructions once.
    OnePass,
    /// Each core starts again as soon as it ends.
    Repeat,
}

impl Mode {
    /// The mode that the target's `sim_mode` asks for.
    pub fn of(target: &Target) -> Self {
        match target.simulation.sim_mode {
            0 => Self::Repeat,
            _ => Self::OnePass,
        }
    }
}

/// Which earlier instructions one waits for. It matters only with a `rob_size` above 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazards {
    /// Those that pimsim-nn sees. It misses some, and sees some that are not there.
    Pimsim,
    /// Those that touch the same bytes of local memory, unless both only read.
    True,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub mode: Mode,
    /// pimsim-nn's by default.
    pub hazards: Hazards,
    /// Records every instruction of the pass, or of one steady-state period. Off by default: it
    /// costs about 100 bytes an instruction and, when repeating, five more passes.
    pub timeline: bool,
    /// How long to wait for the state to recur or the mean to settle: 8 million events by default,
    /// or about a second. Short of a recurrence, at least 8 passes are run.
    pub event_budget: u64,
}

impl Options {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            hazards: Hazards::Pimsim,
            timeline: false,
            event_budget: 8_000_000,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Timing {
    OnePass {
        latency_ns: f64,
        /// In the order of the program's cores.
        core_finish_ns: Vec<f64>,
    },
    Repeat {
        /// The time from one sample to the next at the slowest core, once the pipeline is full.
        interval_ns: f64,
        /// The chip's whole state recurred, so the interval is exact. Otherwise it is the mean over
        /// the later half of the passes.
        recurred: bool,
        /// How many passes the slowest core ran.
        passes: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Report {
    pub timing: Timing,
    /// For one pass of every core, with static power over the latency or the interval.
    pub energy: Energy,
    /// Sentences about where pimsim-nn would mislead, hang or differ on this program.
    pub warnings: Vec<String>,
    pub timeline: Option<Timeline>,
}

impl Timing {
    /// The latency of one pass, or the interval when repeating.
    pub fn ns(&self) -> f64 {
        match self {
            Self::OnePass { latency_ns: ns, .. }
            | Self::Repeat {
                interval_ns: ns, ..
            } => *ns,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SimulationError {
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// Every core that can never go on, and where it is blocked.
    #[error("deadlock: {}", Site::list(.0))]
    Deadlock(Vec<Site>),
    #[error("the program would run for months; check its sizes and the target's latencies")]
    TooLong,
    #[error(
        "core {} repeats millions of times for each pass of the slowest core; \
         make it wait for the others, or time one pass",
        .0.0
    )]
    Lopsided(CoreId),
}

/// Times a program that is in memory.
pub fn simulate(
    program: &Program,
    target: &Target,
    options: &Options,
) -> Result<Report, SimulationError> {
    run(program, &[], target, options)
}

/// Times a program from a file, which may use offsets and other forms that Kiln never emits.
pub fn simulate_listing(
    listing: &Listing,
    target: &Target,
    options: &Options,
) -> Result<Report, SimulationError> {
    run(&listing.program, &listing.quirks, target, options)
}

/// The ns that a core takes for instructions that stay within it, with their true dependencies.
pub fn time_alone(core: CoreProgram, target: &Target) -> Result<f64, SimulationError> {
    let options = Options {
        hazards: Hazards::True,
        ..Options::new(Mode::OnePass)
    };
    let program = Program { cores: vec![core] };
    program.check(target)?;
    Ok(Engine::new(&program, &[], target, &options)
        .one_pass(&options)?
        .ns())
}

fn run(
    program: &Program,
    quirks: &[Vec<Quirk>],
    target: &Target,
    options: &Options,
) -> Result<Report, SimulationError> {
    program.check(target)?;
    if program
        .cores
        .iter()
        .all(|core| core.instructions.is_empty())
    {
        return Err(ProgramError::NoInstructions.into());
    }
    let mut engine = Engine::new(program, quirks, target, options);
    let timing = match options.mode {
        Mode::OnePass => engine.one_pass(options)?,
        Mode::Repeat => engine.steady_state(options)?,
    };
    let mut energy = Energy {
        leakage: target.static_mw(program.cores.len()) * timing.ns(),
        ..Energy::default()
    };
    engine
        .cores
        .iter()
        .for_each(|core| energy += core.plan.energy);

    let mut warnings = caveats::of(program, quirks, target, options.mode);
    warnings.extend(engine.overshoot.map(|site| {
        format!("the counter passes the value awaited at {site}, where upstream pimsim-nn hangs")
    }));
    Ok(Report {
        timeline: engine.recorder.map(|recorder| recorder.finish(program)),
        timing,
        energy,
        warnings,
    })
}
