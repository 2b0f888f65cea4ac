//! From the API's options to the compiler's.

use std::num::NonZeroUsize;

use kiln_pim::{CompilerLimits, Options, Stages, Transfers};
use kiln_proto::Invalid;
use kiln_proto::v1::{self, PipelineOptions};

pub(crate) fn of(given: PipelineOptions) -> Result<Options, Invalid> {
    let count = |value: Option<u32>| NonZeroUsize::new(value? as usize);
    let usual = Options::default();
    Ok(Options {
        seeded_calibration: given.seeded_calibration,
        max_error: given.max_error,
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

#[cfg(test)]
mod tests {
    use kiln_proto::{OptionValue, PIPELINE_OPTIONS, PipelineOption};

    use super::*;

    /// What the compiler gets if this option alone is set.
    fn with(option: &PipelineOption, text: &str) -> String {
        let mut given = PipelineOptions::default();
        match option.value {
            OptionValue::Switch(field) => *field(&mut given) = text.parse().unwrap(),
            OptionValue::Count(field) => *field(&mut given) = Some(text.parse().unwrap()),
            OptionValue::CountOrAuto(field) => *field(&mut given) = text.parse().ok(),
            OptionValue::Number(field) => *field(&mut given) = Some(text.parse().unwrap()),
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
        let usual = describe(Options::default());
        for option in PIPELINE_OPTIONS {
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
