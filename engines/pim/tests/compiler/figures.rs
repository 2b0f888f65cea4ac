//! The headline figures are the simulator's, and absent where the target gives them no basis.

use kiln_pim::{REPORT_PAGE, Target};
use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::simulator::{Hazards, Mode, Options, simulate};
use kiln_report::figures::{duration, energy, rate};
use serde_json::{Value, json};

use crate::chips::{Chip, SMALL};
use crate::harness::{run, tiny};

#[test]
fn the_summary_the_report_and_the_page_give_the_simulators_figures() {
    // The prediction is well off on this chip.
    let chip = Chip {
        rob_size: 8,
        global_latency: 40,
        ..SMALL
    };
    let outcome = run(&tiny(chip.target()));
    let program = Bundle::read(outcome.folder.path()).unwrap().program;
    let [interval, latency] = [Mode::Repeat, Mode::OnePass].map(|mode| {
        simulate(
            &program,
            &chip.target(),
            &Options {
                hazards: Hazards::True,
                ..Options::new(mode)
            },
        )
        .unwrap()
        .timing
        .ns()
    });
    let summary = outcome.result.as_ref().unwrap();
    assert_ne!(rate(1e9 / summary.interval_ns), rate(1e9 / interval));
    for figures in [json!(summary), outcome.report()] {
        for (key, right) in [
            ("simulated_interval_ns", interval),
            ("samples_per_second", 1e9 / interval),
            ("simulated_latency_ns", latency),
        ] {
            assert!(
                (figures[key].as_f64().unwrap() / right - 1.0).abs() < 1e-12,
                "{key}"
            );
        }
    }
    let page = outcome.text(REPORT_PAGE);
    for card in [
        format!(
            "Interval</dt><dd>{}<small>{} samples/s",
            duration(interval),
            rate(1e9 / interval)
        ),
        format!("Latency</dt><dd>{}", duration(latency)),
    ] {
        assert!(page.contains(&card), "{card}");
    }
}

#[test]
fn there_is_no_energy_without_power_figures_and_a_total_names_what_it_lacks() {
    let bare = run(&tiny(SMALL.target()));
    assert_eq!(bare.verified().simulated.energy_pj, None);
    assert_eq!(bare.report()["energy_pj"], Value::Null);
    assert!(!bare.text(REPORT_PAGE).contains("Energy"));

    let powered = run(&tiny(Target::builtin("mesh64").unwrap()));
    let total = energy(
        powered
            .result
            .as_ref()
            .unwrap()
            .simulated
            .energy_pj
            .unwrap(),
    );
    assert_eq!(powered.report()["energy_omits"], json!(["control logic"]));
    let card = format!("{total}<small>for each sample at full speed, without control logic");
    assert!(powered.text(REPORT_PAGE).contains(&card));
}

#[test]
fn a_chip_that_is_made_impossible_in_code_is_refused() {
    let mut request = tiny(SMALL.target());
    request.target.chip.core_config.matrix_config.adc_count = 33;
    assert!(
        run(&request)
            .refusal()
            .contains("more than the 32 crossbar columns")
    );
}
