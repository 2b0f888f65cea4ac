//! What a report says of the chip and its device.

use kiln_pim_device::{AdcRange, Mapping};
use kiln_report::figures::plural;
use serde::Serialize;

use crate::analog;
use crate::evaluate::Evaluation;
use crate::job::Job;
use crate::quantise::network::Network;

#[derive(Clone, Debug, Serialize)]
pub struct DeviceReport {
    /// None if the cells have no errors and the converters are the target's.
    pub name: Option<String>,
    /// Whether its `mvmul`s give exact products.
    pub exact: bool,
    /// None if the converters lose nothing.
    pub adc_bits: Option<u32>,
    /// The bits that would give them a level for every sum.
    pub lossless_adc_bits: u32,
    /// On the samples that were verified, unless it is exact.
    pub accuracy: Option<Evaluation>,
}

impl DeviceReport {
    pub(super) fn new(job: &Job, network: &Network) -> Self {
        let hardware = job.hardware();
        Self {
            name: job.options.labels.device.clone(),
            exact: analog::is_exact(hardware, network),
            adc_bits: hardware.adc_bits(),
            lossless_adc_bits: hardware.lossless_bits(network.weight_bits().unwrap_or(8)),
            accuracy: None,
        }
    }
}

pub(super) fn chip_in_words(job: &Job) -> String {
    let (target, device, matrix) = (&job.target, &job.options.device, job.target.matrix());
    let noun = match device.cell.mapping {
        Mapping::Offset => "crossbar",
        Mapping::Differential => "differential crossbar",
    };
    let range = match device.adc.range.unwrap_or_default() {
        AdcRange::Calibrated => "calibrated ranges",
        AdcRange::Max => "the widest range",
        AdcRange::Granular => "the finest step",
    };
    let resolution = job
        .hardware()
        .adc_bits()
        .map(|bits| format!("of {}, with {range}", plural(bits as usize, "bit")));
    format!(
        "{} of {}. A crossbar has {} x {} {}-bit cells and {} {}.",
        plural(target.cores(), "core"),
        plural(target.crossbars_per_core(), noun),
        matrix.xbar_size[0],
        matrix.xbar_size[1],
        matrix.cell_precision,
        plural(matrix.adc_count as usize, "ADC"),
        resolution.unwrap_or("without loss".into()),
    )
}

/// The settings that cannot do what they say on this target.
pub(super) fn warnings(job: &Job, network: &Network) -> Vec<String> {
    let (options, cell_bits) = (job.options, job.target.matrix().cell_precision);
    let weight_bits = network
        .node_ids()
        .filter_map(|it| Some(network.conv(it)?.precision.weight_bits));
    let split = weight_bits
        .filter(|&bits| bits < 8 && !u32::from(bits).is_multiple_of(cell_bits))
        .min();
    let is_lossless = job.hardware().adc_bits().is_none();
    let warnings = [
        split.map(|bits| format!(
            "{bits}-bit weights do not fill whole {cell_bits}-bit cells, and pimsim-nn lets neighbours share one, which real \
             cells cannot; the count of crossbars is that of a chip with smaller cells"
        )),
        (is_lossless && options.device.adc.range.is_some())
            .then(|| "`adc.range` has no effect, since neither `adc.bits` nor the target's `adc_resolution` is given".into()),
        (options.row_budget > 0.0 && is_lossless)
            .then(|| "--row-budget costs time and gains nothing, since these converters lose nothing".into()),
        (options.seeds.get() > 1 && !options.device.is_random())
            .then(|| "nothing in this device is random, so one chip stands for all of --seeds".into()),
    ];
    warnings.into_iter().flatten().collect()
}
