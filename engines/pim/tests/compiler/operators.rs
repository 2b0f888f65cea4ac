//! Every supported operator, compiled and compared with the independent float runtime.

use kiln_pim::{Samples, Target};
use kiln_pim_machine::samples::{self, Port};
use kiln_pim_model::builder::Builder;
use kiln_pim_model::cases;

use crate::chips::{Chip, SMALL};
use crate::harness::{count, run_model, tiny};

fn check_all(target: &Target) {
    let mut errors = Vec::new();
    for model in cases::all() {
        let verification = run_model(&model, tiny(target.clone()))
            .result
            .map(|summary| summary.verification);
        match verification {
            Ok(Some(it))
                if it.bit_exact
                    && it.outputs.iter().all(|output| output.error < Some(0.1))
                    && it.cosine.is_none_or(|it| it > 0.99) => {}
            Ok(Some(it)) => errors.push(format!(
                "{}: {:?} {:?}",
                model.name(),
                it.cosine,
                it.outputs
            )),
            other => errors.push(format!("{}: {other:?}", model.name())),
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn every_operator_runs_on_large_crossbars() {
    check_all(&Target::builtin("mesh64").unwrap());
}

#[test]
fn every_operator_runs_on_small_crossbars_and_memories() {
    check_all(
        &Chip {
            cores: 4,
            crossbars: 2000,
            crossbar_size: [8, 16],
            cell_bits: 2,
            rob_size: 3,
            memory: 8 << 10,
            ..SMALL
        }
        .target(),
    );
}

#[test]
fn every_operator_is_accurate_enough_however_many_samples_judge_it() {
    let mut request = tiny(Target::builtin("mesh64").unwrap());
    request.options.evaluation_budget = count(1);
    let mut errors = Vec::new();
    for samples in [1, 100] {
        request.verify = Some(Samples::Seeded(samples));
        for model in cases::all() {
            let failure = run_model(&model, request.clone()).result.err();
            errors.extend(failure.map(|error| format!("{} on {samples}: {error}", model.name())));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn samples_on_which_the_float_model_overflows_fail() {
    let mut net = Builder::new("sum", 13);
    let (input, weights) = (net.input("x", &[1, 4]), net.floats(&[4, 2], &[2.0; 8]));
    let product = net.apply("MatMul", &[&input, &weights]);
    net.output(&product);
    let (model, folder) = (net.finish(), tempfile::tempdir().unwrap());
    let huge = folder.path().join("huge.npy");
    let port = Port::floats("x", &[1, 4]);
    samples::write(&huge, &[port], &[vec![vec![f32::MAX; 4]]]).unwrap();

    let mut request = tiny(SMALL.target());
    request.options.seeded_calibration = true;
    request.verify = Some(Samples::File(huge.clone()));
    let outcome = run_model(&model, request.clone());
    assert!(outcome.inaccuracy().contains("overflows"));
    assert!(outcome.report()["verification"]["cosine"].is_null());

    request.options.seeded_calibration = false;
    request.calibration = Some(huge);
    assert!(
        run_model(&model, request)
            .refusal()
            .contains("`x` is not finite")
    );
}
