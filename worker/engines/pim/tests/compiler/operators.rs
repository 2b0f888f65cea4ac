//! Every supported operator, compiled and compared with the independent float runtime.

use kiln_pim::{Samples, Target};
use kiln_pim_machine::samples::{self, Port};
use kiln_pim_model::builder::Builder;
use kiln_pim_model::cases;

use crate::chips::{Chip, SMALL};
use crate::harness::{run_model, tiny};

fn check_all(target: &Target) {
    let mut faults = Vec::new();
    for model in cases::all() {
        let verification = run_model(&model, tiny(target.clone()))
            .result
            .map(|summary| summary.verification);
        match verification {
            Ok(Some(it))
                if it.bit_exact && it.cosine > Some(0.98) && it.centred_cosine > Some(0.9) => {}
            other => faults.push(format!("{}: {other:?}", model.name())),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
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
fn samples_on_which_the_float_model_overflows_give_no_cosine() {
    let mut net = Builder::new("sum", 13);
    let (input, weights) = (net.input("x", &[1, 4]), net.floats(&[4, 2], &[2.0; 8]));
    let product = net.apply("MatMul", &[&input, &weights]);
    net.output(&product);
    let (model, folder) = (net.finish(), tempfile::tempdir().unwrap());
    let huge = folder.path().join("huge.npy");
    let port = Port {
        name: "x",
        shape: &[1, 4],
    };
    samples::write(&huge, &[port], &[vec![vec![f32::MAX; 4]]]).unwrap();

    let mut request = tiny(SMALL.target());
    request.verify = Some(Samples::File(huge.clone()));
    let outcome = run_model(&model, request.clone());
    assert_eq!(
        outcome.verified().verification.as_ref().unwrap().cosine,
        None
    );
    assert!(outcome.warnings.iter().any(|it| it.contains("overflows")));

    request.calibration = Some(huge);
    assert!(
        run_model(&model, request)
            .refusal()
            .contains("`x` is not finite")
    );
}
