use crate::fixture::Fixture;

#[test]
fn every_candidate_covers_the_network_in_order_within_the_chip() {
    let fixture = Fixture::new("tiny");
    let search = fixture.search(30);
    assert!((2..=30).contains(&search.candidates.len()));
    for (index, candidate) in search.candidates.iter().enumerate() {
        let (schedule, mut next) = (&candidate.schedule, 0);
        for stage in &schedule.stages {
            assert_eq!(
                std::mem::replace(&mut next, stage.units.end),
                stage.units.start
            );
        }
        assert_eq!(next, schedule.tiling.units());
        assert!(schedule.cores() <= fixture.chip().cores && candidate.parent < Some(index));
    }
}

#[test]
fn a_larger_budget_finds_no_slower_pipeline_and_none_beats_the_bound() {
    let fixture = Fixture::new("masked_attention_layer");
    let fastest = |budget| {
        let candidates = fixture.search(budget).candidates.into_iter();
        candidates
            .map(|it| it.cost.unwrap().interval)
            .fold(f64::MAX, f64::min)
    };
    let (chip, best) = (fixture.chip(), fastest(60));
    assert!(best <= fastest(1));
    assert!(chip.ns(best) >= crate::Bounds::of(&fixture.network, &chip).lower_bound_ns);
}
