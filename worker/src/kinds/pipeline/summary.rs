//! From the compiler's summary to the API's.

use kiln_pim::SampleSource;
use kiln_proto::kinds::pipeline::summary::{
    Calibration, CalibrationSource, Compiled, Computed, Costs, Device, Evaluation, Objective,
    OutputAccuracy, Resources, Verification,
};

pub(crate) fn of(summary: kiln_pim::Summary) -> Compiled {
    let (simulated, used) = (summary.simulated, summary.resources);
    Compiled {
        model: summary.model,
        target: summary.target,
        chip: Some(summary.chip),
        objective: match summary.objective {
            kiln_pim::Objective::Throughput => Objective::Throughput,
            kiln_pim::Objective::Latency => Objective::Latency,
            kiln_pim::Objective::Energy => Objective::Energy,
        },
        candidates: summary.candidates,
        calibration: Some(Calibration {
            source: match summary.calibration.source {
                SampleSource::File => CalibrationSource::File,
                SampleSource::Seeded => CalibrationSource::Seeded,
                SampleSource::None => CalibrationSource::None,
            },
            samples: summary.calibration.samples,
        }),
        timing_study: summary.timing_study,
        simulated_interval_ns: simulated.interval_ns,
        samples_per_second: simulated.samples_per_second,
        simulated_latency_ns: simulated.latency_ns,
        pimsim_interval_ns: simulated.pimsim_interval_ns,
        pimsim_latency_ns: simulated.pimsim_latency_ns,
        energy_pj: simulated.energy_pj,
        one_pass_energy_pj: simulated.one_pass_energy_pj,
        energy_omits: (simulated.energy_omits)
            .map(|parts| parts.into_iter().map(str::to_owned).collect()),
        interval_ns: summary.interval_ns,
        latency_ns: summary.latency_ns,
        lower_bound_ns: summary.bounds.lower_bound_ns,
        latency_lower_bound_ns: Some(summary.bounds.latency_lower_bound_ns),
        energy_lower_bound_pj: summary.bounds.energy_lower_bound_pj,
        resources: Resources {
            stages: used.stages,
            cores: used.cores,
            crossbars: used.crossbars,
            instructions: used.instructions,
            local_memory_bytes: used.local_memory_bytes,
            global_memory_bytes: used.global_memory_bytes,
        },
        costs: costs(summary.costs),
        device: Some(Device {
            name: summary.device.name,
            exact: summary.device.exact,
            adc_bits: summary.device.adc_bits,
            lossless_adc_bits: summary.device.lossless_adc_bits,
            accuracy: summary.device.accuracy.map(evaluation),
        }),
        computed: summary.computed.map(|it| Computed {
            chips: it.chips,
            segments: it.segments,
            batch: it.reload.map(|reload| reload.batch.get()),
            interval_ns: it.interval_ns,
            samples_per_second: it.samples_per_second,
            latency_ns: it.latency_ns,
            energy_pj: it.energy_pj,
        }),
        verification: summary.verification.map(verification),
        evaluation: summary.evaluation.map(evaluation),
        host_ops: summary.host_ops,
        wide_layers: summary.wide_layers,
    }
}

fn costs(it: kiln_pim::Costs) -> Costs {
    Costs {
        macs: it.macs,
        tops: it.tops,
        tops_per_watt: it.tops_per_watt,
        tops_per_mm2: it.tops_per_mm2,
        watts: it.watts,
        static_watts: it.static_watts,
        request_rate: it.request_rate,
        watts_at_request_rate: it.watts_at_request_rate,
        energy_breakdown_pj: it.energy_breakdown_pj,
        area_mm2: it.area_mm2,
        area_breakdown_mm2: it.area_breakdown_mm2,
        cell_utilisation: it.cell_utilisation,
        chip_cell_utilisation: it.chip_cell_utilisation,
    }
}

fn evaluation(measured: kiln_pim::Evaluation) -> Evaluation {
    Evaluation {
        samples: measured.samples,
        calibration_samples: measured.calibration_samples,
        cosine_mean: measured.cosine_mean,
        cosine_min: measured.cosine_min,
        agreement: measured.agreement,
        top1: measured.top1,
        top5: measured.top5,
        float_top1: measured.float_top1,
        float_top5: measured.float_top5,
        error: measured.error,
        seeds: measured.seeds,
        cosine_mean_std: measured.cosine_mean_std,
        agreement_std: measured.agreement_std,
        top1_std: measured.top1_std,
        ideal: measured.ideal.map(|it| Box::new(evaluation(*it))),
    }
}

fn verification(checked: kiln_pim::Verification) -> Verification {
    let output = |output: kiln_pim::OutputAccuracy| OutputAccuracy {
        name: output.name,
        spread: output.spread,
        error: output.error,
        median_channel_error: output.median_channel_error,
        worst_channel_error: output.worst_channel_error,
    };
    Verification {
        passed: checked.passed,
        reason: checked.reason,
        samples: checked.samples,
        too_few_samples: checked.too_few_samples,
        held_out: checked.held_out,
        bit_exact: checked.bit_exact,
        proven_error: checked.proven_error,
        max_error: checked.max_error,
        outputs: checked.outputs.into_iter().map(output).collect(),
        cosine: checked.cosine,
        centred_cosine: checked.centred_cosine,
        seeded: checked.seeded,
        lossiest_layers: checked.lossiest_layers,
        layers: [],
    }
}

#[cfg(test)]
mod tests {
    use kiln_pim::{Model, Options, Request, Samples, Target};
    use serde_json::json;

    #[test]
    fn a_jobs_summary_has_all_that_the_compilers_has() {
        let request = Request {
            model: Model::Zoo("tiny".into()),
            target: Target::builtin("mesh64").unwrap(),
            calibration: None,
            verify: Some(Samples::Seeded(4)),
            options: Options::default(),
        };
        let folder = tempfile::tempdir().unwrap();
        let summary = kiln_pim::run_in_scratch(&request, folder.path(), &|_| {}).unwrap();
        assert!(!summary.verification.as_ref().unwrap().outputs.is_empty());
        assert_eq!(json!(super::of(summary.clone())), json!(summary));
    }
}
