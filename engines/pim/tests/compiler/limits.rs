//! Targets that are too small, or nearly so.

use kiln_pim::{CompilerLimits, Options, REPORT_PAGE, Request, Stages, Target};
use kiln_pim_machine::target::TargetFile;
use serde_json::Value;

use crate::chips::{Chip, SMALL};
use crate::harness::{count, run, tiny};

fn statuses(report: &Value) -> Vec<&str> {
    let attempts = report["backend_attempts"].as_array().into_iter().flatten();
    attempts
        .filter_map(|attempt| attempt["status"].as_str())
        .collect()
}

#[test]
fn when_the_allocator_rejects_the_first_choice_the_next_is_lowered() {
    let sizes = (1024..6144).rev().step_by(64);
    let mut outcomes = sizes.map(|memory| (memory, run(&tiny(Chip { memory, ..SMALL }.target()))));
    let (memory, outcome) = outcomes
        .find(|(_, outcome)| outcome.result.is_ok() && outcome.report()["backend_retries"] != 0)
        .unwrap();

    assert!(outcome.verified().resources.local_memory_bytes <= memory as u64);
    let report = outcome.report();
    let (first, statuses) = (&report["backend_attempts"][0], statuses(&report));
    assert_eq!(
        statuses.split_last(),
        Some((&"lowered", &vec!["resource-limit"; statuses.len() - 1][..]))
    );
    assert!(
        first["reason"]
            .as_str()
            .unwrap()
            .ends_with(&format!("bytes of local memory, and the limit is {memory}"))
    );
    assert_ne!(first["candidate"], report["selection"]);
}

#[test]
fn when_nothing_fits_each_reason_is_given_and_the_report_is_written() {
    let outcome = run(&tiny(
        Chip {
            memory: 128,
            ..SMALL
        }
        .target(),
    ));
    let (message, report) = (outcome.refusal(), outcome.report());
    let candidates = report["candidates"].as_array().unwrap().len();
    assert!(candidates > 1);
    assert_eq!(statuses(&report), vec!["resource-limit"; candidates]);
    assert!(
        (0..candidates).all(|index| message.contains(&format!("candidate {index}: core "))),
        "{message}"
    );
    assert_eq!(
        (&report["status"], &report["selection"]),
        (&"backend-failure".into(), &Value::Null)
    );
    assert!(outcome.text(REPORT_PAGE).contains("bytes of local memory"));
    assert!(!outcome.folder.path().join("program.json.gz").exists());
}

#[test]
fn a_model_that_is_too_large_says_how_many_crossbars_would_do() {
    let message = run(&tiny(
        Chip {
            cores: 1,
            crossbars: 2,
            ..SMALL
        }
        .target(),
    ))
    .refusal();
    let needed: usize = message
        .strip_prefix("the model needs ")
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    run(&tiny(
        Chip {
            cores: 1,
            crossbars: needed - 1,
            ..SMALL
        }
        .target(),
    ))
    .refusal();
    assert_eq!(
        run(&tiny(
            Chip {
                cores: needed,
                crossbars: 1,
                ..SMALL
            }
            .target()
        ))
        .verified()
        .resources
        .crossbars,
        needed
    );
}

#[test]
fn a_stated_global_memory_is_enforced() {
    let mut request = tiny(SMALL.target());
    request.target.chip.global_memory_config.memory_size = Some(500);
    assert!(
        run(&request)
            .refusal()
            .contains("bytes of global memory, and the limit is 500")
    );
}

#[test]
fn the_instruction_limit_is_exact() {
    let mut request = tiny(SMALL.target());
    request.options.evaluation_budget = count(1);
    let instructions = run(&request).verified().resources.instructions;
    let limited = |instructions| {
        let limits = CompilerLimits {
            instructions,
            ..CompilerLimits::default()
        };
        run(&Request {
            options: Options {
                limits,
                ..request.options.clone()
            },
            ..request.clone()
        })
    };
    limited(instructions).verified();
    assert!(
        limited(instructions - 1)
            .refusal()
            .contains(&format!("needs {instructions} instructions"))
    );
}

#[test]
fn more_stages_than_cores_are_refused() {
    let mut request = tiny(SMALL.target());
    request.options.stages = Stages::Exactly(count(7));
    assert!(run(&request).refusal().ends_with("at most 6"));
}

#[test]
fn a_noc_table_without_a_needed_pair_is_refused() {
    let whole = SMALL.target();
    let mut noc = Vec::new();
    whole.write_noc(&mut noc).unwrap();
    let mut noc: Value = serde_json::from_slice(&noc).unwrap();
    for row in noc["latency"].as_object_mut().unwrap().values_mut() {
        row.as_object_mut().unwrap().remove("-10");
    }
    let (config, noc) = (whole.config_json().to_string(), noc.to_string());
    let file = |bytes| TargetFile {
        name: "file",
        bytes,
    };
    let target = Target::parse(file(config.as_bytes()), file(noc.as_bytes()))
        .unwrap()
        .target;
    assert!(
        run(&tiny(target))
            .refusal()
            .contains("to global memory, which the program needs")
    );
}

#[test]
fn cores_and_crossbar_weights_have_limits() {
    let mut request = tiny(SMALL.target());
    request.options.limits.cores = 5;
    assert!(
        run(&request)
            .refusal()
            .contains("6 cores, over the limit of 5")
    );

    let mut config = SMALL.target().config_json();
    config["chip_config"]["core_config"]["matrix_config"]["xbar_size"] = [4096, 4096].into();
    let mut request = tiny(
        Target::from_json(&config, Default::default())
            .unwrap()
            .target,
    );
    request.options.limits.model.expanded_bytes = 4 << 20;
    let refusal = run(&request).refusal();
    assert!(refusal.contains("crossbars' weights"), "{refusal}");
}
