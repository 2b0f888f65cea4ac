//! The report, and what each option changes.

use kiln_pim::{Error, Options, REPORT_PAGE, Request, Stages, Target, Transfers};
use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::isa::Instruction;
use kiln_pim_model::builder::Builder;
use serde_json::Value;

use crate::chips::{Chip, SMALL};
use crate::harness::{FILES, Outcome, count, run, run_model, tiny};

fn with(change: impl FnOnce(&mut Options)) -> Request {
    let mut request = tiny(SMALL.target());
    change(&mut request.options);
    request
}

fn uses(outcome: &Outcome, kind: fn(&Instruction) -> bool) -> bool {
    let bundle = Bundle::read(outcome.folder.path()).expect("the bundle is readable");
    bundle
        .program
        .cores
        .iter()
        .flat_map(|core| &core.instructions)
        .any(kind)
}

fn synchronises(instruction: &Instruction) -> bool {
    matches!(
        instruction,
        Instruction::Sync { .. } | Instruction::Wait { .. }
    )
}

fn total(values: &Value, pick: impl Fn(&Value) -> &Value) -> f64 {
    values
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|value| pick(value).as_f64())
        .sum()
}

#[test]
fn the_thread_count_changes_neither_the_choice_nor_the_program() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| run(&with(|_| {})))
    };
    let (one, many) = (on(1), on(7));
    assert_eq!(one.report()["selection"], many.report()["selection"]);
    for file in FILES.into_iter().chain(["outputs.npy"]) {
        assert!(one.bytes(file) == many.bytes(file), "{file}");
    }
}

#[test]
fn the_report_has_every_field_that_raptor_s_tools_read() {
    let report = run(&with(|_| {})).report();
    let top = "status reason selection strategy static_analysis selection_margin prediction_error_bound_available temporary_disk_bytes \
        generated_candidates costed_candidates lowered_candidates backend_retries single_candidate_analysis_skipped search_rounds \
        packing_attempts considered_assignments search_termination queue_evaluation_budget beam_width interval_ns latency_ns lower_bound_ns \
        host_ops verification";
    let candidate = "index parent cost_available convergence_proved lowering_supported eligible interval_ns alternative_tie_interval_ns \
        stage_core_budgets recurrence_stage_contributions_ns task_stage_runs spatial_cost realization_seconds spatial_cost_seconds";
    let attempt = "candidate status realization_seconds backend_seconds";
    let last = report["candidates"].as_array().unwrap().last().unwrap();
    for (object, fields) in [
        (&report, top),
        (last, candidate),
        (&report["backend_attempts"][0], attempt),
    ] {
        fields
            .split(' ')
            .for_each(|field| assert!(!object[field].is_null(), "{field}"));
    }
    let times = "candidate_generation search search_refinement neighborhood constructive_packing candidate_realization cost_evaluation \
        event_extraction event_expansion queue dependency_analysis winner_realization backend_lowering finalization total";
    times.split(' ').for_each(|name| {
        assert!(
            report[format!("{name}_seconds")].as_f64() > Some(0.0),
            "{name}"
        )
    });

    let winner = &report["candidates"][report["selection"].as_u64().unwrap() as usize];
    let contributions = total(&winner["recurrence_stage_contributions_ns"], |ns| ns);
    assert!((contributions / report["interval_ns"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert_eq!(report["calibration"]["source"], "seeded");
}

#[test]
fn the_search_improves_on_its_first_candidate_within_its_budget() {
    let report = run(&with(|options| options.evaluation_budget = count(30))).report();
    assert!(report["costed_candidates"].as_u64() <= Some(30));
    assert!(report["interval_ns"].as_f64() < report["candidates"][0]["interval_ns"].as_f64());
}

#[test]
fn a_wide_margin_keeps_the_first_candidate() {
    assert_eq!(
        run(&with(|options| options.selection_margin = 0.9)).report()["selection"],
        0
    );
    assert!(
        run(&with(|options| options.selection_margin = f64::NAN))
            .refusal()
            .contains("selection margin")
    );
}

#[test]
fn a_single_candidate_is_reported_as_not_compared() {
    let outcome = run(&with(|options| options.evaluation_budget = count(1)));
    outcome.verified();
    assert_eq!(outcome.report()["single_candidate_analysis_skipped"], true);
}

#[test]
fn any_stage_count_up_to_the_cores_is_honoured() {
    for stages in 1..=SMALL.cores {
        let outcome = run(&with(|options| {
            options.stages = Stages::Exactly(count(stages))
        }));
        assert_eq!(outcome.verified().resources.stages, stages);
    }
}

#[test]
fn transfers_take_the_route_that_is_asked_for() {
    for (transfers, direct) in [(Transfers::Global, false), (Transfers::Direct, true)] {
        let outcome = run(&with(|options| options.transfers = transfers));
        outcome.verified();
        assert_eq!(
            uses(&outcome, |instruction| matches!(
                instruction,
                Instruction::Send { .. }
            )),
            direct
        );
        assert_eq!(uses(&outcome, synchronises), !direct);
    }
}

#[test]
fn ablation_keeps_the_choice_drops_the_synchronisation_and_fails_verification() {
    let mut request = tiny(Target::builtin("mesh64").unwrap());
    request.options.transfers = Transfers::Global;
    let normal = run(&request).report();
    request.options.sync_ablation = true;
    let outcome = run(&request);
    let report = outcome.report();
    assert_eq!(
        (&report["selection"], &report["interval_ns"]),
        (&normal["selection"], &normal["interval_ns"])
    );
    assert_eq!(report["synchronization_ablation"], true);
    let free = report["backend_attempts"][0]["synchronization_ablation_cost"]["interval_ns"]
        .as_f64()
        .unwrap();
    assert!(free < report["interval_ns"].as_f64().unwrap());
    assert!(!uses(&outcome, synchronises));
    assert!(
        outcome
            .warnings
            .iter()
            .any(|warning| warning.contains("wrong results"))
    );
    assert!(matches!(outcome.result, Err(Error::Verification(_))));
    assert_eq!(report["verification"]["passed"], false);
}

#[test]
fn branches_that_share_nothing_keep_in_step_and_do_not_crowd_global_memory() {
    let mut net = Builder::new("apart", 22);
    let input = net.input("x", &[1, 1, 13, 9]);
    for operator in ["Cos", "Softplus"] {
        let output = net.apply(operator, &[&input]);
        net.output(&output);
    }
    let chip = Chip {
        cores: 8,
        global_latency: 40,
        ..SMALL
    };
    run_model(&net.finish(), tiny(chip.target())).verified_within(0.2);
}

#[test]
fn exports_describe_the_winner() {
    let outcome = run(&with(|it| {
        (
            it.dump_ir,
            it.dataflow,
            it.critical_cycle,
            it.lowering_times,
        ) = (true, true, true, true)
    }));
    let summary = outcome.verified();
    let cycle = outcome.json("critical_cycle.json");
    assert!((total(&cycle["legs"], |leg| &leg["ns"]) / summary.interval_ns - 1.0).abs() < 1e-9);

    let dataflow = outcome.json("dataflow.json");
    assert_eq!(
        dataflow["cores"].as_array().unwrap().len(),
        summary.resources.cores
    );
    assert_eq!(
        outcome.text("dataflow.dot").matches(" -> ").count(),
        dataflow["transfers"].as_array().unwrap().len()
    );

    let traced_ns = 1e3
        * total(
            &outcome.json("timeline.perfetto.json")["traceEvents"],
            |event| &event["dur"],
        );
    assert!((traced_ns / total(&dataflow["cores"], |core| &core["busy_ns"]) - 1.0).abs() < 0.05);

    for (pass, word) in [
        ("import", "max-pool"),
        ("quantise", "elementwise"),
        ("tile", "part 0"),
        ("schedule", "stage 0"),
        ("realise", "Run("),
    ] {
        assert!(
            outcome.text(&format!("ir-{pass}.txt")).contains(word),
            "{pass}"
        );
    }
    let attempt = &outcome.report()["backend_attempts"][0];
    assert!(
        attempt["lowering_phases_seconds"]["emission"].is_f64()
            && attempt["bufferization_input_ir"]["operations"].as_u64() > Some(0)
    );
    assert!(
        outcome
            .text(REPORT_PAGE)
            .contains(&kiln_report::figures::duration(summary.interval_ns))
    );
}
