//! Tables of made-up outcomes.

use super::*;
use crate::outcome::Figures;
use crate::page;
use crate::space::tests::space;

fn two_models() -> Space {
    space(&["<a>.onnx", "b.onnx"], &[("core_cnt", &[4.0, 8.0, 16.0])])
}

fn run(verdict: Verdict) -> Run {
    Run {
        job: "id".into(),
        cached: false,
        verdict,
        warnings: Vec::new(),
    }
}

/// Its latency is ten intervals. It draws 1 W when idle, and 3 W at full speed.
fn compiled(ns: f64, energy_pj: impl Into<Option<f64>>, area_mm2: f64) -> Run {
    let energy_pj = energy_pj.into();
    run(Verdict::Compiled(Box::new(Figures {
        simulated_interval_ns: ns,
        simulated_latency_ns: 10.0 * ns,
        energy_pj,
        watts: energy_pj.map(|_| 3.0),
        static_watts: energy_pj.map(|_| 1.0),
        area_mm2,
        ..Figures::default()
    })))
}

fn table(space: &Space, runs: Vec<Run>) -> Table<'_> {
    let points = space.points(&crate::next_designs(space, &[]));
    assert_eq!(points.len(), runs.len());
    Table::new(space, points.into_iter().zip(runs).collect())
}

fn front(table: &Table) -> Vec<u64> {
    table
        .entries
        .iter()
        .filter(|it| it.on_front)
        .map(|it| it.number)
        .collect()
}

#[test]
fn each_model_has_its_own_front_over_the_objectives_that_are_named() {
    let runs = vec![
        compiled(10.0, 5.0, 1.0),
        // As good as the first, on a larger chip.
        compiled(10.0, 5.0, 2.0),
        compiled(20.0, 4.0, 4.0),
        run(Verdict::Refused("too small".into())),
        // The other model beats these in every way.
        compiled(90.0, 9.0, 2.0),
        compiled(80.0, 9.0, 4.0),
    ];
    let mut space = two_models();
    let usual = table(&space, runs.clone());
    assert_eq!((front(&usual), usual.failure()), (vec![1, 3, 5, 6], None));
    assert_eq!(
        usual.summary().smallest_chip.unwrap(),
        "2.00 mm2, with core_cnt = 8"
    );
    space.front = vec![FrontObjective::Throughput];
    assert_eq!(front(&table(&space, runs)), [1, 2, 6]);
}

#[test]
fn the_smallest_chip_is_the_first_on_which_every_model_meets_its_constraints() {
    let mut space = two_models();
    let runs = Vec::from_iter(
        [(4e6, 1.0), (2e6, 2.0), (1e6, 4.0)]
            .repeat(2)
            .into_iter()
            .map(|(ns, area)| compiled(ns, 1.0, area)),
    );
    let smallest = |space: &Space| table(space, runs.clone()).summary().smallest_chip;
    space.models[0].constraints.samples_per_second = Some(300.0);
    assert_eq!(smallest(&space).unwrap(), "2.00 mm2, with core_cnt = 8");
    // At 300 a second, that chip is 60% busy and draws 2.2 W.
    space.models[0].constraints.watts = Some(2.0);
    assert_eq!(smallest(&space).unwrap(), "4.00 mm2, with core_cnt = 16");
    space.models[1].constraints.latency_ns = Some(9e6);
    assert_eq!(smallest(&space), None);
    let table = table(&space, runs.clone());
    assert_eq!(
        (front(&table), &*table.entries[1].misses),
        (vec![3], &[FrontObjective::Power][..])
    );
    assert!(page::render(&table, &[]).contains("No chip suits every model"));
}

#[test]
fn a_shared_warning_is_given_once_and_the_page_escapes_what_users_wrote() {
    let mut runs = vec![compiled(1.0, 0.0, 1.0); 3];
    runs.extend(vec![run(Verdict::Failed("<b>lost".into())); 3]);
    for run in &mut runs {
        run.warnings.push("odd".into());
    }
    let space = two_models();
    let table = table(&space, runs);
    assert_eq!(
        table.warnings(),
        [
            "points 1, 2, 3, 4, 5 and 1 more: odd",
            "no point of b.onnx compiled; each row gives its reason"
        ]
    );
    assert!(table.failure().unwrap().ends_with("point 4: <b>lost"));
    let page = page::render(&table, &[]);
    assert!(page.contains("&lt;a&gt;.onnx") && page.contains("&lt;b&gt;lost"));
    assert!(!page.contains("NaN"), "equal or zero figures broke an axis");
}

#[test]
fn without_power_figures_energy_is_left_out_or_refused_if_it_is_asked_for() {
    let runs = [(10.0, 1.0), (10.0, 2.0), (5.0, 4.0)].repeat(2).into_iter();
    let mut space = two_models();
    space.base.chip.core_config.matrix_config.power = Default::default();
    let table = table(
        &space,
        runs.map(|(ns, area)| compiled(ns, None, area)).collect(),
    );
    assert_eq!(front(&table), [1, 3, 4, 6]);
    let page = page::render(&table, &[]);
    assert!(!page.contains("Energy") && !page.contains("Least energy"));
    assert_eq!(space.check(), Ok(()));
    space.models[1].constraints.watts = Some(1.0);
    assert!(
        space
            .check()
            .unwrap_err()
            .to_string()
            .contains("no power figures")
    );
}
