use super::*;
use crate::fixture::Fixture;

#[test]
fn the_checker_misses_no_step_that_is_taken_out() {
    let fixture = Fixture::new("tiny");
    let schedule = fixture.schedule();
    let realised = realise(&schedule, &fixture.chip()).unwrap();
    assert!(realised.cores.len() > 4);
    for (index, core) in realised.cores.iter().enumerate() {
        for (at, step) in core.steps.iter().enumerate() {
            let mut damaged = realised.clone();
            damaged.cores[index].steps.remove(at);
            assert!(
                check::check(&schedule.tiling, &damaged).is_err(),
                "{step:?} of core {index}"
            );
        }
    }
}

#[test]
fn a_core_that_is_short_of_memory_spills() {
    let mut fixture = Fixture::new("tiny");
    fixture.target.chip.core_cnt = 1;
    let (chip, roomy) = (fixture.chip(), fixture.schedule());
    let free = realise(&roomy, &chip).unwrap();
    let tight = realise(
        &Schedule {
            memory: free.peak_bytes() * 3 / 4,
            ..roomy
        },
        &chip,
    )
    .unwrap();
    assert!(tight.peak_bytes() < free.peak_bytes());
    assert!(tight.cores[0].steps.len() > free.cores[0].steps.len());
}
