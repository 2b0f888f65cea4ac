//! Every supported operator, compiled and compared with the independent float runtime.

use kiln_pim::Target;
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
