//! The simulator against times and energies that were measured in pimsim-nn and its fork.

use std::path::PathBuf;

use kiln_pim_machine::listing::{DEFAULT_MAX_BYTES, Listing};
use kiln_pim_machine::simulator::{Mode, Options, Timing, simulate_listing};
use kiln_pim_machine::target::Target;
use serde_json::Value;

#[test]
fn every_measured_case_is_within_one_percent_or_three_nanoseconds() {
    let data =
        std::env::var_os("KILN_TEST_DATA").expect("KILN_TEST_DATA must name the data folder");
    let folder = PathBuf::from(data).join("timing");
    let index: Value =
        serde_json::from_slice(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
    let cases = index["cases"].as_array().unwrap();
    assert!(!cases.is_empty());

    for case in cases {
        let file = |key: &str| folder.join(case[key].as_str().unwrap());
        let target = Target::load(&file("config")).unwrap().target;
        let listing = Listing::read(&file("program"), DEFAULT_MAX_BYTES).unwrap();
        let report = simulate_listing(&listing, &target, &Options::new(Mode::of(&target))).unwrap();
        let near = |ours: f64, theirs: &Value, slack: f64| {
            let theirs = theirs.as_f64().unwrap();
            let allowed = slack.max(0.01 * theirs);
            assert!(
                (ours - theirs).abs() <= allowed,
                "{}: {ours} against {theirs}",
                case["program"]
            );
        };
        for measured in [&case["measured_upstream"], &case["measured_fork"]] {
            let [time, energy] = match &report.timing {
                Timing::OnePass { core_finish_ns, .. } => {
                    for (core, &finish) in core_finish_ns.iter().enumerate() {
                        near(finish, &measured["core_finish_ns"][core], 3.0);
                    }
                    ["latency_ns", "energy_pj"]
                }
                Timing::Repeat { .. } => ["average_latency_ns", "energy_pj_per_output"],
            };
            near(report.timing.ns(), &measured[time], 3.0);
            near(report.energy.total_pj(), &measured[energy], 0.0);
        }
    }
}
