//! The headline figures. They are the simulator's, and everything that shows one takes it from here.

use kiln_pim_machine::isa::Program;
use kiln_pim_machine::simulator::{Energy, Hazards, Mode, Options, SimulationError, simulate};
use kiln_pim_machine::target::Target;
use serde::Serialize;

/// Instructions wait for their true dependencies. All are None until a program has been simulated.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Simulated {
    #[serde(rename = "simulated_interval_ns")]
    pub interval_ns: Option<f64>,
    pub samples_per_second: Option<f64>,
    /// Of one sample through an empty pipeline.
    #[serde(rename = "simulated_latency_ns")]
    pub latency_ns: Option<f64>,
    /// With the dependencies that pimsim-nn sees, where that gives another figure.
    pub pimsim_interval_ns: Option<f64>,
    pub pimsim_latency_ns: Option<f64>,
    /// For each sample, when samples follow each other. None if the target has no power figures
    /// for its crossbars.
    pub energy_pj: Option<f64>,
    /// For one sample alone, while which the cores leak for the whole latency.
    pub one_pass_energy_pj: Option<f64>,
    /// The parts and figures that `energy_pj` leaves out.
    pub energy_omits: Option<Vec<&'static str>>,
}

impl Simulated {
    /// Also returns the parts of `energy_pj`, and the simulator's warnings.
    pub(crate) fn of(
        program: &Program,
        target: &Target,
    ) -> Result<(Self, Option<Energy>, Vec<String>), SimulationError> {
        let both_modes = |hazards| {
            let run = |mode| {
                simulate(
                    program,
                    target,
                    &Options {
                        hazards,
                        ..Options::new(mode)
                    },
                )
            };
            let (repeated, once) = rayon::join(|| run(Mode::Repeat), || run(Mode::OnePass));
            Ok::<_, SimulationError>([repeated?, once?])
        };
        let [repeated, once] = both_modes(Hazards::True)?;
        let in_pimsim = (target.rob_size() > 1)
            .then(|| both_modes(Hazards::Pimsim))
            .transpose()?;
        let if_other = |mode: usize, own: f64| {
            Some(in_pimsim.as_ref()?[mode].timing.ns()).filter(|&ns| ns != own)
        };
        let has_energy = target.has_power_figures();
        let figures = Self {
            interval_ns: Some(repeated.timing.ns()),
            samples_per_second: Some(1e9 / repeated.timing.ns()),
            latency_ns: Some(once.timing.ns()),
            pimsim_interval_ns: if_other(0, repeated.timing.ns()),
            pimsim_latency_ns: if_other(1, once.timing.ns()),
            energy_pj: has_energy.then(|| repeated.energy.total_pj()),
            one_pass_energy_pj: has_energy.then(|| once.energy.total_pj()),
            energy_omits: has_energy.then(|| target.energy_omissions()),
        };
        Ok((
            figures,
            has_energy.then_some(repeated.energy),
            repeated.warnings,
        ))
    }
}
