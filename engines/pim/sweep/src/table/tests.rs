//! Tables of made-up outcomes.

use kiln_pim_machine::target::Target;

use super::*;
use crate::Axes;

fn space() -> Space {
    Space {
        models: vec!["<a>.onnx".into(), "b.onnx".into()],
        base: Target::builtin("mesh64").unwrap(),
        axes: Axes {
            cores: vec![4, 8, 16],
            ..Axes::default()
        },
        mesh: false,
    }
}

fn run(verdict: Verdict) -> Run {
    Run {
        job: "id".into(),
        cached: false,
        verdict,
        warnings: Vec::new(),
    }
}

fn compiled(ns: f64, energy_pj: impl Into<Option<f64>>) -> Run {
    run(Verdict::Compiled(Figures {
        interval_ns: 1.0,
        simulated_interval_ns: ns,
        lower_bound_ns: 1.0,
        latency_ns: 1.0,
        simulated_latency_ns: 2.0,
        energy_pj: energy_pj.into(),
        energy_omits: None,
        resources: Used {
            stages: 1,
            cores: 1,
            crossbars: 1,
        },
        verification: None,
    }))
}

#[test]
fn each_model_has_its_own_front_of_the_points_that_compiled() {
    let runs = vec![
        compiled(10.0, 5.0),
        // As good as the first, on a larger chip.
        compiled(10.0, 5.0),
        compiled(20.0, 4.0),
        run(Verdict::Refused("too small".into())),
        // The other model beats these in every way.
        compiled(90.0, 9.0),
        compiled(80.0, 9.0),
    ];
    let space = space();
    assert!(Table::new(&space, runs[1..].to_vec()).is_none());
    let table = Table::new(&space, runs).unwrap();
    let front: Vec<_> = table.entries.iter().map(|entry| entry.on_front).collect();
    assert_eq!(front, [true, false, true, false, true, true]);
    assert_eq!(table.failure(), None);
}

#[test]
fn a_shared_warning_is_given_once_and_the_page_escapes_what_users_wrote() {
    let mut runs = vec![compiled(1.0, 0.0); 3];
    runs.extend(vec![run(Verdict::Failed("<b>lost".into())); 3]);
    for run in &mut runs {
        run.warnings.push("odd".into());
    }
    let space = space();
    let table = Table::new(&space, runs).unwrap();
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
fn without_power_figures_neither_the_front_nor_the_page_has_energy() {
    let runs = [10.0, 10.0, 5.0].repeat(2).into_iter();
    let mut space = space();
    space.base.chip.core_config.matrix_config.power = Default::default();
    let table = Table::new(&space, runs.map(|ns| compiled(ns, None)).collect()).unwrap();
    let front: Vec<_> = table.entries.iter().map(|entry| entry.on_front).collect();
    assert_eq!(front, [true, false, true].repeat(2));
    let page = page::render(&table, &[]);
    assert!(!page.contains("Energy") && !page.contains("Least energy"));
}

#[test]
fn latency_counts_on_the_front_once_it_is_an_objective() {
    let mut space = space();
    space.models.truncate(1);
    space.axes.cores.clear();
    space.axes.objective = vec![crate::Objective::Throughput, crate::Objective::Latency];
    let mut runs = vec![compiled(10.0, None), compiled(20.0, None)];
    if let Verdict::Compiled(figures) = &mut runs[1].verdict {
        figures.simulated_latency_ns = 1.0;
    }
    let table = Table::new(&space, runs).unwrap();
    assert_eq!(table.summary().on_front, 2);
    assert_eq!(table.row(&table.entries[1]).objective, "latency");
}
