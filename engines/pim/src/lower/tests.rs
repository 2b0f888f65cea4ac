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
    let mut small = chip.clone();
    small.memory = 16;
    let refusal = format!("{:?}", lower(&small, &limits).unwrap_err());
    assert!(
        refusal.contains("local memory") && refusal.contains("instructions"),
        "{refusal}"
    );
}

#[test]
fn a_step_that_has_no_instructions_is_known() {
    let fixture = Fixture::new("tiny");
    let tiling = &*fixture.schedule().tiling;
    let plain =
        (tiling.layout.tiles.iter()).position(|tile| tile.role == crate::layout::Role::Plain);
    let tile = crate::layout::TileId::new(plain.unwrap());
    assert!(has_code(
        tiling,
        Step::Recv {
            tile,
            from: 0,
            add: false
        }
    ));
    assert!(!has_code(
        tiling,
        Step::Recv {
            tile,
            from: 0,
            add: true
        }
    ));
    assert!(!has_code(
        tiling,
        Step::Store {
            tile,
            to: crate::realise::Global::Home
        }
    ));
}
