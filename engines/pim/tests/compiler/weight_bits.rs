//! Weights of fewer than 8 bits.

use kiln_pim::{Device, Request, WeightBits};
use kiln_pim_machine::bundle::Bundle;

use crate::device::{Study, error};
use crate::harness::Outcome;

fn with(study: &Study, weight_bits: WeightBits) -> Outcome {
    study.run(|request: &mut Request| {
        request.options.device = Device::builtin("ideal").expect("it is built in");
        request.options.weight_bits = weight_bits;
        request.target.chip.core_config.matrix_config.cell_precision = 1;
    })
}

fn bits(outcome: &Outcome) -> Vec<u8> {
    let bundle = Bundle::read(outcome.folder.path()).expect("the bundle is readable");
    let mut bits = Vec::from_iter(bundle.program.cores.iter().flat_map(|it| it.weight_bits()));
    bits.sort_unstable();
    bits.dedup();
    bits
}

#[test]
fn every_width_is_in_the_program_and_bit_exact_and_fewer_bits_lose_more() {
    let (study, mut before) = (Study::new(), f64::MAX);
    for width in [4, 5, 7] {
        let outcome = with(&study, WeightBits::All(width));
        assert!(
            outcome.report()["verification"]["bit_exact"] == true && outcome.warnings.is_empty()
        );
        assert_eq!(bits(&outcome), [width]);
        assert!(std::mem::replace(&mut before, error(&outcome)) > error(&outcome));
    }
    assert!(
        with(&study, WeightBits::All(3))
            .refusal()
            .contains("from 4 to 8")
    );
}

#[test]
fn a_budget_takes_the_fewest_bits_that_keep_to_it() {
    let study = Study::new();
    let [coarsest, finest] = [4, 8].map(|width| error(&with(&study, WeightBits::All(width))));
    assert_eq!(bits(&with(&study, WeightBits::Within(3.0 * coarsest))), [4]);
    let budget = finest.midpoint(coarsest);
    let between = with(&study, WeightBits::Within(budget));
    assert!(
        error(&between) < 1.3 * budget,
        "{} for {budget}",
        error(&between)
    );
    assert!(bits(&between) != [4] && bits(&between) != [8]);
}
