//! From the API's options to the compiler's.

use std::num::NonZeroUsize;

use kiln_pim::{
    Chips, CompilerLimits, DEFAULT_WEIGHT_ERROR, Link, Objective, Options, Reload, SegmentOptions,
    Stages, Transfers, WeightBits,
};
use kiln_proto::v1::{self, PipelineOptions};
use kiln_proto::{Invalid, time};

pub(crate) fn of(given: PipelineOptions) -> Result<Options, Invalid> {
    let count = |value: Option<u32>| NonZeroUsize::new(value? as usize);
    let usual = Options::default();
    Ok(Options {
        seeded_calibration: given.seeded_calibration,
        max_error: given.max_error,
        weight_bits: match given.weight_bits {
            None => usual.weight_bits,
            Some(0) => WeightBits::Within(given.weight_error.unwrap_or(DEFAULT_WEIGHT_ERROR)),
            Some(bits) => WeightBits::All(bits.try_into().unwrap_or(u8::MAX)),
        },
        row_budget: given.row_budget.unwrap_or(usual.row_budget),
        seeds: count(given.seeds).unwrap_or(usual.seeds),
        request_rate: given.request_rate,
        device: usual.device,
        labels: usual.labels,
        objective: match given.objective() {
            v1::Objective::Unspecified | v1::Objective::Throughput => Objective::Throughput,
            v1::Objective::Latency => Objective::Latency,
            v1::Objective::Energy => Objective::Energy,
        },
        max_latency: given.max_latency.map(|it| time::from_wire(Some(it))),
        segments: segments(&given),
        stages: count(given.stages).map_or(Stages::Auto, Stages::Exactly),
        beam_width: count(given.beam_width).unwrap_or(usual.beam_width),
        evaluation_budget: count(given.evaluation_budget).unwrap_or(usual.evaluation_budget),
        selection_margin: given.selection_margin.unwrap_or(usual.selection_margin),
        transfers: match given.transfers() {
            v1::Transfers::Unspecified | v1::Transfers::Auto => Transfers::Auto,
            v1::Transfers::Global => Transfers::Global,
            v1::Transfers::Direct => Transfers::Direct,
        },
        sync_ablation: given.sync_ablation,
        lowering_times: given.lowering_times,
        dump_ir: given.dump_ir,
        dataflow: given.dataflow,
        critical_cycle: given.critical_cycle,
        pim_files: given.pim_files,
        dims: given
            .dims
            .iter()
            .map(|(name, &size)| (name.clone(), size as usize))
            .collect(),
        evaluate: None,
        limits: CompilerLimits::changed(&given.limits)
            .map_err(|problem| Invalid::new("limits", problem.to_string()))?,
    })
}

const _: () = assert!(kiln_pim::MAX_SEGMENTS == kiln_proto::kinds::pipeline::MAX_SEGMENTS);

fn segments(given: &PipelineOptions) -> SegmentOptions {
    let (link, reload) = (Link::default(), Reload::default());
    SegmentOptions {
        chips: NonZeroUsize::new(given.chips.unwrap_or(1) as usize)
            .map_or(Chips::Auto, Chips::Exactly),
        reload: given.reload.then(|| Reload {
            row_write_ns: given.row_write_ns.unwrap_or(reload.row_write_ns),
            row_write_pj: given.row_write_pj.unwrap_or(reload.row_write_pj),
            batch: (given.batch.and_then(|it| NonZeroUsize::new(it as usize)))
                .unwrap_or(reload.batch),
        }),
        link: Link {
            bandwidth: given.link_bandwidth.unwrap_or(link.bandwidth),
            latency_ns: given.link_latency_ns.unwrap_or(link.latency_ns),
            pj_per_byte: given.link_pj_per_byte.unwrap_or(link.pj_per_byte),
        },
    }
}

#[cfg(test)]
mod tests {
    use kiln_proto::{OptionValue, PIPELINE_OPTIONS, PipelineOption};

    use super::*;

    /// What the compiler gets if this option alone is set, beside those that it needs.
    fn with(option: &PipelineOption, text: &str) -> String {
        let mut given = PipelineOptions {
            reload: option.name != "reload",
            weight_bits: (option.name == "weight_error").then_some(0),
            ..PipelineOptions::default()
        };
        match option.value {
            OptionValue::Switch(field) => *field(&mut given) = text.parse().unwrap(),
            OptionValue::Count(field) | OptionValue::CountOrZero(field) => {
                *field(&mut given) = Some(text.parse().unwrap())
            }
            OptionValue::CountOrAuto(field) => *field(&mut given) = text.parse().ok(),
            OptionValue::Number(field) => *field(&mut given) = Some(text.parse().unwrap()),
            OptionValue::Duration(field) => {
                *field(&mut given) = Some(format!("{text}s").parse().unwrap())
            }
            OptionValue::Choice { set, .. } => set(&mut given, text).unwrap(),
        }
        describe(of(given).unwrap())
    }

    fn describe(mut options: Options) -> String {
        options.max_error.get_or_insert(kiln_pim::DEFAULT_MAX_ERROR);
        format!("{options:?}")
    }

    #[test]
    fn every_option_reaches_the_compiler_and_its_stated_default_is_the_compilers() {
        for option in PIPELINE_OPTIONS {
            let mut usual = Options::default();
            usual.segments.reload = (option.name != "reload").then(Reload::default);
            if option.name == "weight_error" {
                usual.weight_bits = WeightBits::Within(DEFAULT_WEIGHT_ERROR);
            }
            let usual = describe(usual);
            let (default, other) = match option.value {
                OptionValue::Switch(_) => (Some("false"), "true"),
                OptionValue::Choice { names, .. } => {
                    let other = names.iter().find(|&&name| Some(name) != option.default);
                    (option.default, *other.unwrap())
                }
                _ => (option.default, "77"),
            };
            assert_ne!(with(option, other), usual, "{} is ignored", option.name);
            if let Some(default) = default {
                assert_eq!(with(option, default), usual, "{}", option.name);
            }
        }
    }
}
