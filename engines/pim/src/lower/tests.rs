use super::*;
use crate::fixture::Fixture;
use crate::realise::realise;

#[test]
fn buffers_that_are_live_together_never_overlap_whichever_way_they_are_placed() {
    let fixture = Fixture::new("masked_attention_layer");
    let schedule = fixture.schedule();
    for core in realise(&schedule, &fixture.chip()).unwrap().cores {
        for capacity in [usize::MAX, 0] {
            let (buffers, extent) = allocate::allocate(&schedule.tiling, &core.steps, capacity);
            for (index, a) in buffers.iter().enumerate() {
                assert!(a.address + a.bytes <= extent);
                let mut live = buffers[..index]
                    .iter()
                    .filter(|b| b.steps.end() >= a.steps.start());
                assert!(
                    live.all(
                        |b| a.address >= b.address + b.bytes || b.address >= a.address + a.bytes
                    )
                );
            }
        }
    }
}

#[test]
fn a_program_is_as_long_as_its_steps_say_and_each_limit_that_it_exceeds_is_named() {
    let fixture = Fixture::new("tiny");
    let (chip, schedule) = (fixture.chip(), fixture.schedule());
    let realised = &realise(&schedule, &chip).unwrap();
    let lower = |chip: &Chip, limits: &CompilerLimits| {
        Lowering {
            chip,
            network: &fixture.network,
            tiling: &schedule.tiling,
            realised,
            limits,
        }
        .lower(&mut Phases::new())
    };
    let bundle = lower(&chip, &CompilerLimits::default()).unwrap();
    let instructions: usize = bundle
        .program
        .cores
        .iter()
        .map(|core| core.instructions.len())
        .sum();
    assert!(
        lower(
            &chip,
            &CompilerLimits {
                instructions,
                ..CompilerLimits::default()
            }
        )
        .is_ok()
    );

    let limits = CompilerLimits {
        instructions: instructions - 1,
        ..CompilerLimits::default()
    };
    let refusal = format!(
        "{:?}",
        lower(&Chip { memory: 16, ..chip }, &limits).unwrap_err()
    );
    assert!(
        refusal.contains("local memory") && refusal.contains("instructions"),
        "{refusal}"
    );
}
