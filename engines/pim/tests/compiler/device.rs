//! Accuracy on a device, beside that of exact arithmetic.

use kiln_pim::{Device, Evaluate, Evaluation, REPORT_PAGE, Request, SampleSet, Samples, Target};
use kiln_pim_model::{Limits, zoo};

use crate::harness::{Outcome, SampleFile, count, run, tiny};

pub(crate) struct Study {
    calibration: SampleFile,
    unseen: SampleFile,
}

impl Study {
    pub(crate) fn new() -> Self {
        let graph = zoo::model("tiny")
            .expect("it is in the zoo")
            .import(&Limits::default());
        let dims = &graph.expect("it imports").host.interface.inputs[0].shape;
        let [calibration, unseen] =
            [48, 24].map(|count| SampleFile::new(count, dims, |_, draw| draw));
        Self {
            calibration,
            unseen,
        }
    }

    /// Verifies and evaluates the tiny network on mesh64, as `change` leaves the request.
    pub(crate) fn run(&self, change: impl FnOnce(&mut Request)) -> Outcome {
        let mut request = Request {
            calibration: Some(self.calibration.path()),
            verify: Some(Samples::File(self.unseen.path())),
            ..tiny(Target::builtin("mesh64").expect("it is built in"))
        };
        request.options.evaluation_budget = count(4);
        request.options.evaluate = Some(Evaluate::Samples(SampleSet {
            shards: vec![self.unseen.path()],
            labels: None,
        }));
        change(&mut request);
        run(&request)
    }
}

#[track_caller]
pub(crate) fn evaluation(outcome: &Outcome) -> &Evaluation {
    let summary = outcome.result.as_ref().expect("the job succeeds");
    summary.evaluation.as_ref().expect("it was evaluated")
}

#[track_caller]
pub(crate) fn error(outcome: &Outcome) -> f64 {
    evaluation(outcome).error.expect("the outputs vary")
}

fn with_adcs(bits: Option<u32>) -> impl FnOnce(&mut Request) {
    move |request| request.target.chip.core_config.matrix_config.adc_resolution = bits
}

#[test]
fn the_targets_converters_set_the_accuracy_and_leave_the_exact_outputs_alone() {
    let study = Study::new();
    let [one, eight, enough, unstated] =
        [Some(1), Some(8), Some(15), None].map(|bits| study.run(with_adcs(bits)));
    let ideal = study.run(|request| request.options.device = Device::builtin("ideal").unwrap());
    for exact in [&enough, &unstated, &ideal] {
        assert_eq!(exact.bytes("evaluation.npy"), one.bytes("outputs.npy"));
        assert!(evaluation(exact).ideal.is_none() && exact.report()["device"]["exact"] == true);
    }
    assert!(error(&one) > 5.0 * error(&eight) && error(&eight) > 1.5 * error(&ideal));
    assert_eq!(
        evaluation(&one).ideal.as_ref().unwrap().error,
        Some(error(&ideal))
    );
    assert_eq!(one.report()["device"]["accuracy"]["error"], error(&one));
    assert!(
        one.text(REPORT_PAGE)
            .contains("The ADCs have 1 bit, and would need 15")
    );
    assert!(!unstated.text("chip.json").contains("adc_resolution"));
}

#[test]
fn a_noisy_chip_follows_from_its_seed_on_any_number_of_threads() {
    let study = Study::new();
    let noisy = |seed, seeds, threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            study.run(|request| {
                request.options.device = Device::builtin("pcm").unwrap();
                (
                    request.options.device.seed,
                    request.options.device.cell.read_sigma,
                ) = (seed, 0.01);
                request.options.seeds = count(seeds);
            })
        })
    };
    let (first, second, both) = (noisy(7, 1, 1), noisy(8, 1, 2), noisy(7, 2, 3));
    assert_eq!(first.bytes("evaluation.npy"), both.bytes("evaluation.npy"));
    let [a, b] = [&first, &second].map(|it| evaluation(it).cosine_mean.unwrap());
    assert_ne!(a, b);
    assert!((evaluation(&both).cosine_mean.unwrap() - a.midpoint(b)).abs() < 1e-12);
    assert!(
        (evaluation(&both).cosine_mean_std.unwrap() - (a - b).abs() / 2_f64.sqrt()).abs() < 1e-12
    );
}

#[test]
fn each_way_of_winning_accuracy_back_gains_some() {
    let study = Study::new();
    let with = |change: fn(&mut Request)| {
        study.run(|request| {
            request.options.device.adc.bits = Some(9);
            change(request);
        })
    };
    let usual = with(|_| {});
    let widest = with(|it| it.options.device.adc.range = Some(kiln_pim_device::AdcRange::Max));
    assert!(
        error(&widest) > 1.3 * error(&usual),
        "{} {}",
        error(&widest),
        error(&usual)
    );

    let fewer_rows = with(|it| it.options.row_budget = 3.0);
    assert!(
        error(&fewer_rows) < 0.9 * error(&usual),
        "{} {}",
        error(&fewer_rows),
        error(&usual)
    );
    assert_eq!(fewer_rows.bytes("outputs.npy"), usual.bytes("outputs.npy"));

    let [corrected, biased] = [true, false].map(|correct_bias| {
        error(&study.run(|request| {
            request.options.device = Device::builtin("rram").unwrap();
            request.options.device.correct_bias = correct_bias;
        }))
    });
    assert!(biased > 2.0 * corrected, "{biased} {corrected}");
}

#[test]
fn a_chain_of_segments_runs_on_the_device_and_names_the_layers_that_suffer() {
    let outcome = Study::new().run(|request| {
        request.options.segments.chips = kiln_pim::Chips::Exactly(count(2));
        request.options.device.adc.bits = Some(5);
    });
    assert!(error(&outcome) > 2.0 * evaluation(&outcome).ideal.as_ref().unwrap().error.unwrap());
    let report = outcome.report();
    let on_crossbars = Vec::from_iter(
        report["layers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["crossbars"] != 0),
    );
    assert!(
        on_crossbars
            .iter()
            .all(|it| it["device_error"].as_f64() > Some(0.0))
    );
    assert!(
        [0, 1]
            .iter()
            .all(|segment| on_crossbars.iter().any(|it| it["segment"] == *segment))
    );
    let parts = report["energy_breakdown_pj"]
        .as_object()
        .unwrap()
        .values()
        .map(|it| it.as_f64().unwrap());
    assert!(
        (parts.sum::<f64>() / report["computed"]["energy_pj"].as_f64().unwrap() - 1.0).abs() < 1e-9
    );
    assert_eq!(
        report["area_mm2"],
        2.0 * outcome.json("segment-0/pipeline_selection.json")["area_mm2"]
            .as_f64()
            .unwrap()
    );
}
