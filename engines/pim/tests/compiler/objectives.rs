//! What the search optimises, and the limit on latency.

use std::time::Duration;

use kiln_pim::{Model, Objective, REPORT_PAGE, Request, Stages, Summary, Target};
use kiln_pim_model::cases;

use crate::chips::{Chip, SMALL};
use crate::harness::{Outcome, count, run, run_model, tiny};

fn aiming(objective: Objective, target: Target) -> Request {
    let mut request = tiny(target);
    request.options.objective = objective;
    request
}

fn mesh64() -> Target {
    Target::builtin("mesh64").expect("it is built in")
}

/// With a figure for every part.
fn powered() -> Target {
    let mut target = Chip { cores: 16, ..SMALL }.target();
    let core = &mut target.chip.core_config;
    let matrix = &mut core.matrix_config.power;
    (
        matrix.xbar_read_power,
        matrix.adc_dynamic_power,
        matrix.dac_dynamic_power,
    ) = (0.3, 1.8, 0.004);
    (
        matrix.sample_hold_dynamic_power,
        matrix.shift_adder_dynamic_power,
    ) = (1e-5, 0.05);
    (
        matrix.output_buffer_dynamic_power,
        core.power.vector_alu_dynamic_energy,
    ) = (0.2, 27.0);
    core.local_memory_config.read_dynamic_energy = 17.0;
    target.chip.global_memory_config.write_dynamic_energy = 17.0;
    target
}

/// The simulated interval and latency.
fn times(outcome: &Outcome) -> [f64; 2] {
    let Summary { simulated, .. } = outcome.verified_within(0.1);
    [simulated.interval_ns, simulated.latency_ns].map(|ns| ns.expect("it was simulated"))
}

#[test]
fn each_objective_wins_by_its_own_figure_and_a_limit_gives_one_between() {
    let [quick, steady] =
        [Objective::Latency, Objective::Throughput].map(|it| run(&aiming(it, mesh64())));
    let ([slow_interval, low], [fast_interval, high]) = (times(&quick), times(&steady));
    assert!(low < 0.7 * high && fast_interval < 0.7 * slow_interval);
    let (summary, report) = (quick.verified_within(0.1), quick.report());
    assert!(
        (summary.latency_ns / low - 1.0).abs() < 0.02
            && summary.bounds.latency_lower_bound_ns <= low
    );
    // Six layers follow each other.
    assert!(summary.bounds.latency_lower_bound_ns > summary.bounds.lower_bound_ns);
    assert_eq!(
        (&report["objective"], &report["simulated_latency_ns"]),
        (&"latency".into(), &low.into())
    );
    assert!(quick.text(REPORT_PAGE).contains("Predicted latency"));

    let within = |ns: f64| {
        let mut request = tiny(mesh64());
        request.options.max_latency = Some(Duration::from_nanos(ns as u64));
        request.options.evaluation_budget = count(120);
        run(&request)
    };
    let [interval, latency] = times(&within(low.midpoint(high)));
    assert!(latency <= low.midpoint(high) && interval < slow_interval);
    assert!(times(&within(2.0 * high))[0] <= 1.02 * fast_interval);
    let refusal = within(low / 4.0).refusal();
    assert!(
        refusal.contains("the lowest latency that the search found is"),
        "{refusal}"
    );
}

#[test]
fn the_least_energy_is_below_a_pipelines_and_as_predicted() {
    let [thrifty, steady] =
        [Objective::Energy, Objective::Throughput].map(|it| run(&aiming(it, powered())));
    let energy = |outcome: &Outcome| outcome.verified().simulated.energy_pj.unwrap();
    assert!(energy(&thrifty) < energy(&steady));
    assert!(thrifty.verified().bounds.energy_lower_bound_pj.unwrap() <= energy(&thrifty));
    let report = thrifty.report();
    let predicted =
        &report["candidates"][report["selection"].as_u64().unwrap() as usize]["energy_pj"];
    assert!((predicted.as_f64().unwrap() / energy(&thrifty) - 1.0).abs() < 0.01);
}

#[test]
fn energy_is_refused_where_a_part_would_be_free() {
    let mut target = powered();
    target.chip.core_config.power.vector_alu_dynamic_energy = 0.0;
    let refusal = run(&aiming(Objective::Energy, target)).refusal();
    assert!(
        refusal.contains("no power figures for its vector unit, so"),
        "{refusal}"
    );
}

#[test]
fn every_operator_is_exact_on_tiles_that_are_cut_across() {
    for model in cases::all() {
        let mut request = aiming(
            Objective::Latency,
            Chip {
                cores: 24,
                memory: 1 << 20,
                ..SMALL
            }
            .target(),
        );
        (request.options.evaluation_budget, request.options.max_error) =
            (count(1), Some(f64::INFINITY));
        let outcome = run_model(&model, request);
        let exact =
            (outcome.result.as_ref()).map(|it| it.verification.as_ref().map(|it| it.bit_exact));
        assert!(
            matches!(exact, Ok(Some(true))),
            "{}: {exact:?}",
            model.name()
        );
    }
}

/// This network waits hundreds of times on each core, which has 32 event registers.
#[test]
fn overlapping_layers_are_exact_in_one_stage_or_several_and_never_overrun_a_counter() {
    for stages in [Stages::Auto, Stages::Exactly(count(3))] {
        let mut request = aiming(Objective::Latency, mesh64());
        request.model = Model::Zoo("squeezenet1_1".into());
        (request.options.evaluation_budget, request.options.stages) = (count(1), stages);
        let outcome = run(&request);
        assert!(times(&outcome)[1] < 8e6);
        assert_eq!(outcome.warnings, [""; 0]);
    }
}

#[test]
fn a_large_chip_is_no_slower_than_a_small_one() {
    let interval = |cores| {
        times(&run(&tiny(
            Chip {
                cores,
                memory: 1 << 20,
                ..SMALL
            }
            .target(),
        )))[0]
    };
    let intervals = [16, 128, 512].map(interval);
    assert!(
        intervals.is_sorted_by(|few, many| *many <= 1.02 * few),
        "{intervals:?}"
    );
}

#[test]
fn with_instructions_in_flight_the_best_few_are_simulated_with_their_true_dependencies() {
    let outcome = run(&tiny(
        Chip {
            rob_size: 8,
            ..SMALL
        }
        .target(),
    ));
    let (simulated, report) = (&outcome.verified_within(0.3).simulated, outcome.report());
    assert!(simulated.pimsim_interval_ns.is_some());
    let tried = Vec::from_iter(
        report["candidates"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["simulated"].as_f64()),
    );
    assert!(tried.len() > 1);
    assert!(
        tried
            .iter()
            .all(|&ns| simulated.interval_ns <= Some(1.02 * ns))
    );
}

#[test]
fn more_cores_are_no_slower() {
    let interval = |cores: usize| {
        let mut config = Target::builtin("mesh64").unwrap().config_json();
        config["chip_config"]["core_cnt"] = cores.into();
        config["chip_config"]["network_config"] = serde_json::json!({ "bus_width": 8 });
        let target = Target::from_json(&config, Default::default()).unwrap();
        let mut request = tiny(target.target);
        request.options = kiln_pim::Options::default();
        run(&request).verified().simulated.interval_ns.unwrap()
    };
    let intervals = [4, 12, 14, 16, 20, 32, 128, 192, 1024].map(interval);
    let margin = 1.0 + kiln_pim::Options::default().selection_margin;
    assert!(
        intervals.is_sorted_by(|&fewer, &more| more <= fewer * margin),
        "{intervals:?}"
    );
}
