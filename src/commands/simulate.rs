//! `kiln simulate`: times a pimsim-nn program on this machine, without the queue.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use kiln_cli::interrupts::Interrupts;
use kiln_cli::terminal::{Output, note};
use kiln_cli::text;
use kiln_cli::values;
use kiln_client::{Error, Result};
use kiln_output::{NamedFiles, Outcome, Sources};
use kiln_pim_machine::listing::{DEFAULT_MAX_BYTES, Listing};
use kiln_pim_machine::simulator::{self, Hazards, Mode, Options, Report, SimulationError, Timing};
use kiln_pim_machine::target::{BUILTIN_NAMES, Target};
use serde_json::{Value, json};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A pimsim-nn program: a JSON file, gzipped or not, or a folder with a file for each core
    program: PathBuf,
    /// A pimsim-nn config file, or the name of a built-in chip such as mesh64
    #[arg(long)]
    target: PathBuf,
    /// Generate a mesh for the target's NoC, in place of the file that its config names
    #[arg(long)]
    mesh: bool,
    /// The device that the program was compiled with, whose ADC bits and second array cost time and energy
    #[arg(long, value_name = "FILE|NAME")]
    device: Option<PathBuf>,
    /// What to time [default: what the config's sim_mode says]
    #[arg(long)]
    mode: Option<ModeChoice>,
    /// Write what each core does when, over the pass or one interval, for Perfetto
    #[arg(long, value_name = "FILE.json")]
    timeline: Option<PathBuf>,
    /// The largest program to read, once decompressed
    #[arg(long, env = "KILN_MAX_PROGRAM", value_name = "SIZE", default_value_t = ByteSize(DEFAULT_MAX_BYTES))]
    max_program: ByteSize,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ModeChoice {
    /// The latency of one pass
    OnePass,
    /// The steady-state interval
    Repeat,
}

pub(crate) struct Timed {
    report: Report,
    /// The time with the true dependencies.
    true_ns: f64,
    mode: Mode,
    warnings: Vec<String>,
}

impl Args {
    pub(crate) fn execute(self, output: Output) -> Result<()> {
        let timed = self.simulate(|| {
            let mut interrupts = Interrupts::catch()?;
            Ok(move || interrupts.check())
        })?;
        (timed.warnings.iter()).for_each(|warning| note(format_args!("warning: {warning}")));
        output.print(|| timed.to_json(), || to_text(&timed.report, timed.true_ns))
    }

    /// `guard` is called before a file is written. What it returns says whether to keep that file.
    pub(crate) fn simulate<Check: FnOnce() -> Result<()>>(
        &self,
        guard: impl FnOnce() -> Result<Check>,
    ) -> Result<Timed> {
        let mut files = NamedFiles::new(self.timeline.clone(), &self.sources())?;
        let (mut target, mut warnings) = load_target(&self.target, self.mesh)?;
        if let Some(device) = &self.device {
            target = kiln_cli::pim_files::read_device(device)?.as_simulated(&target);
        }
        let listing = Listing::read(&self.program, self.max_program.0)
            .map_err(|error| Error::BadInput(error.to_string()))?;
        let mode = match self.mode {
            Some(ModeChoice::OnePass) => Mode::OnePass,
            Some(ModeChoice::Repeat) => Mode::Repeat,
            None => Mode::of(&target),
        };
        let options = Options {
            timeline: self.timeline.is_some(),
            ..Options::new(mode)
        };
        let run = |options| {
            simulator::simulate_listing(&listing, &target, &options).map_err(|error| match error {
                SimulationError::Deadlock(_) => {
                    Error::Failed(format!("{}: {error}", self.program.display()))
                }
                _ => Error::file(&self.program, error),
            })
        };
        let report = run(options)?;
        let true_ns = match target.rob_size() {
            1 => report.timing.ns(),
            _ => run(Options {
                hazards: Hazards::True,
                ..Options::new(mode)
            })?
            .timing
            .ns(),
        };
        if let Some((path, timeline)) = self.timeline.as_ref().zip(report.timeline.as_ref()) {
            let go_on = guard()?;
            let written = File::create(files.stage(0)?).and_then(|file| {
                let mut file = BufWriter::new(file);
                timeline.write_trace(&listing.program, &mut file)?;
                file.flush()
            });
            written
                .map_err(|error| Error::file(path, format_args!("cannot be written: {error}")))?;
            go_on()?;
            files.commit(Outcome::Succeeded)?;
        }

        warnings.extend(report.warnings.iter().cloned());
        if !target.has_power_figures() {
            warnings.push(
                "the target has no power figures for its crossbars, so the energy means little"
                    .into(),
            );
        }
        Ok(Timed {
            report,
            true_ns,
            mode,
            warnings,
        })
    }

    fn sources(&self) -> Sources {
        let in_folder = self.program.read_dir().into_iter().flatten().flatten();
        let is_read = |name: &str| name == "config.json" || name.starts_with("core_");
        let cores = in_folder.filter(|entry| is_read(&entry.file_name().to_string_lossy()));
        let cores = cores.map(|entry| entry.path());
        let named = [self.program.clone(), self.target.clone()];
        let read = cores.chain(Target::noc_path(&self.target));
        read.chain(named).chain(self.device.clone()).collect()
    }
}

fn load_target(given: &Path, mesh: bool) -> Result<(Target, Vec<String>)> {
    let name = values::one_of(BUILTIN_NAMES, &given.to_string_lossy());
    if let Some(target) = name.and_then(Target::builtin) {
        return Ok((target, Vec::new()));
    }
    values::require_target_file(given, BUILTIN_NAMES)?;
    let loaded = match mesh {
        true => Target::load_with_mesh(given).map(|(loaded, _)| loaded),
        false => Target::load(given),
    };
    let loaded = loaded.map_err(|error| Error::BadInput(error.to_string()))?;
    Ok((loaded.target, loaded.warnings))
}

impl Timed {
    pub(crate) fn to_json(&self) -> Value {
        let mut value = json!(self.report.timing);
        value[match self.mode {
            Mode::OnePass => "true_latency_ns",
            Mode::Repeat => "true_interval_ns",
        }] = json!(self.true_ns);
        value["mode"] = json!(self.mode);
        value["energy_pj"] = json!(self.report.energy.total_pj());
        value["energy_by_part_pj"] = json!(self.report.energy);
        value["warnings"] = json!(self.warnings);
        value
    }
}

fn to_text(report: &Report, true_ns: f64) -> String {
    let (name, remark) = match report.timing {
        Timing::OnePass { .. } => ("latency", String::new()),
        Timing::Repeat { recurred: true, .. } => ("interval", String::new()),
        Timing::Repeat { passes, .. } => (
            "interval",
            format!(" (a mean over the later half of {passes} passes)"),
        ),
    };
    let mut rows = vec![[
        name.to_owned(),
        format!("{:.1} ns{remark}", report.timing.ns()),
    ]];
    if true_ns != report.timing.ns() {
        rows.push([
            format!("true {name}"),
            format!("{true_ns:.1} ns, with the dependencies that pimsim-nn gets wrong"),
        ]);
    }
    rows.push([
        "energy".to_owned(),
        format!(
            "{:.1} pJ a pass, of which {:.1} is static power over the {name}",
            report.energy.total_pj(),
            report.energy.leakage
        ),
    ]);
    text::table(rows)
}
