//! Area, power and the table of layers.

use kiln_pim::{Request, Target};
use kiln_pim_device::Mapping;
use kiln_pim_model::builder::Builder;
use serde_json::Value;

use crate::harness::{Outcome, count, run_model, tiny};

/// 96 inputs and 200 outputs, on one core.
fn dense(change: impl FnOnce(&mut Request)) -> Outcome {
    let mut model = Builder::new("dense", 17);
    let (x, weights) = (model.input("x", &[1, 96]), model.weights(&[96, 200]));
    let y = model
        .node("MatMul", &[&x, &weights])
        .named("=layer")
        .output();
    model.output(&y);
    let mut request = tiny(Target::builtin("mesh64").expect("it is built in"));
    request.target.chip.core_cnt = 1;
    request.options.evaluation_budget = count(4);
    change(&mut request);
    run_model(&model.finish(), request)
}

fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!(
        (number(found) / expected - 1.0).abs() < 1e-9,
        "{found} for {expected}"
    );
}

fn total(parts: &Value) -> f64 {
    parts
        .as_object()
        .expect("an object")
        .values()
        .map(number)
        .sum()
}

#[test]
fn each_figure_follows_from_the_simulators_and_the_parts_add_up() {
    let outcome = dense(|request| request.options.request_rate = Some(1000.0));
    let report = outcome.report();
    let [seconds, joules] = [
        number(&report["simulated_interval_ns"]) / 1e9,
        number(&report["energy_pj"]) / 1e12,
    ];
    let (operations, idle) = (
        2.0 * 96.0 * 200.0,
        number(&report["energy_breakdown_pj"]["static"]) / 1e12,
    );
    assert_eq!(report["macs"], 96 * 200);
    assert_near(&report["tops"], operations / seconds / 1e12);
    assert_near(&report["tops_per_watt"], operations / joules / 1e12);
    assert_near(
        &report["tops_per_mm2"],
        number(&report["tops"]) / total(&report["area_breakdown_mm2"]),
    );
    assert_near(&report["watts"], joules / seconds);
    assert_near(
        &report["watts_at_request_rate"],
        idle / seconds + 1000.0 * (joules - idle),
    );
    assert_near(&report["energy_pj"], total(&report["energy_breakdown_pj"]));
    assert_near(
        &report["cell_utilisation"],
        96.0 * 200.0 / (2.0 * 128.0 * 128.0),
    );
    assert_near(
        &report["chip_cell_utilisation"],
        96.0 * 200.0 / (64.0 * 128.0 * 128.0),
    );

    let layer = &report["layers"][0];
    assert_eq!([&layer["crossbars"], &layer["macs"]], [2, 96 * 200]);
    assert!(number(&layer["time_ns"]) < 1e9 * seconds && number(&layer["time_ns"]) > 5e8 * seconds);
    assert!(number(&layer["error"]) < number(&layer["device_error"]));
    assert!(
        outcome
            .text("layers.csv")
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("'=layer,conv,")
    );
}

#[test]
fn a_second_array_counts_double_and_a_rate_beyond_the_program_has_no_power() {
    let offset = dense(|_| {}).report();
    let outcome = dense(|request| {
        request.options.device.cell.mapping = Mapping::Differential;
        request.options.request_rate = Some(1e9);
    });
    let report = outcome.report();
    for parts in ["area_breakdown_mm2", "energy_breakdown_pj"] {
        assert_near(
            &report[parts]["array"],
            2.0 * number(&offset[parts]["array"]),
        );
        assert_near(&report[parts]["adc"], number(&offset[parts]["adc"]));
    }
    assert!(
        report["watts_at_request_rate"].is_null() && outcome.warnings[0].contains("cannot take")
    );
}
