//! Target files as users write them, and the timing rules that follow from them.

use std::fs;

use kiln_pim_machine::isa::{CoreId, VectorOp, Widths};
use kiln_pim_machine::target::{Endpoint, Mesh, Target, TargetFile};
use serde_json::{Value, json};

fn refusal(chip: Value) -> String {
    let loaded = Target::from_json(&json!({ "chip_config": chip }), Mesh::default());
    loaded.unwrap_err().to_string()
}

#[test]
fn a_bad_field_is_named_with_its_fix() {
    let matrix = |fields: Value| json!({"core_config": {"matrix_config": fields}});
    for (chip, message) in [
        (
            json!({"core_cnt": 0}),
            "`chip_config.core_cnt` is 0; make it a whole number above 0",
        ),
        (
            json!({"core_cnt": "6,4"}),
            "is \"6,4\"; make it a whole number",
        ),
        (json!({"core_cnt": 1.5}), "is 1.5; make it a whole number"),
        (json!({"core_config": {"period": 1e-30}}), "0.001 or more"),
        (json!({"core_cnt": 1e9}), "up to 65536"),
        (
            json!({"core_config": null}),
            "`chip_config.core_config` is null; make it an object",
        ),
        (
            json!({"global_memory_switch_id": -3}),
            "is -10; make it -3, like the chip's",
        ),
        (
            json!({"global_memory_switch_id": 0}),
            "an id that no core has",
        ),
        (matrix(json!({"xbar_size": [128, 0]})), "xbar_size[1]` is 0"),
        (matrix(json!({"xbar_size": [128, 3]})), "at least 4"),
        (matrix(json!({"xbar_size": 128})), "a pair of whole numbers"),
        (matrix(json!({"xbar_latency": -1})), "0 or more"),
        (matrix(json!({"pipeline_mode": 1})), "true or false"),
    ] {
        let refusal = refusal(chip);
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn unknown_and_flattering_keys_only_warn() {
    let config = json!({"chip_config": {"core_count": 4, "rob_size": 2,
        "core_config": {"matrix_config": {"xbar_size": [64, 64]}}}});
    let loaded = Target::from_json(&config, Mesh::default()).unwrap();
    assert_eq!(loaded.target.cores(), 1);
    let warnings = loaded.warnings.join("\n");
    assert!(warnings.contains("the nearest is `core_cnt`"));
    assert!(warnings.contains("the nearest is `chip_config.core_config.rob_size`"));
    assert!(warnings.contains("dac_count` is 128, more than the 64 crossbar rows"));
}

#[test]
fn windows_text_and_a_partial_table_are_read() {
    let config = "\u{feff}{\r\n\"chip_config\": {\"core_cnt\": 2.0}\r\n}\r\n";
    let noc = r#"{"latency": {"0": {"1": 2.5, "7": 1, "-10": 9}}}"#;
    let file = |name, text: &'static str| TargetFile {
        name,
        bytes: text.as_bytes(),
    };
    let target = Target::parse(file("a", config), file("b", noc))
        .unwrap()
        .target;
    assert_eq!(target.local_memory_bytes(), 1 << 20);
    assert_eq!(target.global_memory_bytes(), None);
    assert_eq!(target.net_ns(CoreId(0), CoreId(1), 33), Some(7.0));
    assert_eq!(target.net_ns(CoreId(0), Endpoint::Memory, 1), Some(9.0));
    assert_eq!(target.net_ns(CoreId(1), CoreId(0), 1), None);
    assert_eq!(target.net_ns(CoreId(0), CoreId(7), 1), None);

    let negative = file("noc.json", r#"{"latency": {"0": {"1": -2}}}"#);
    let error = Target::parse(file("a", config), negative).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("noc.json: line 1: `latency.0.1` is -2")
    );
}

#[test]
fn a_written_target_reads_back_and_needs_its_noc_file() {
    let dir = tempfile::tempdir().unwrap();
    let built = Target::builtin("mesh64").unwrap();
    let config = built.write(dir.path()).unwrap();
    let loaded = Target::load(&config).unwrap();
    assert_eq!(loaded.warnings, Vec::<String>::new());
    assert_eq!(loaded.target.config_json(), built.config_json());
    let ends = || {
        (0..64)
            .map(|id| Endpoint::Core(CoreId(id)))
            .chain([Endpoint::Memory])
    };
    for (from, to) in ends().flat_map(|from| ends().map(move |to| (from, to))) {
        assert_eq!(loaded.target.noc.link(from, to), built.noc.link(from, to));
    }
    assert_eq!(loaded.target.net_ns(CoreId(0), CoreId(63), 1), Some(30.0));

    fs::remove_file(dir.path().join("noc.json")).unwrap();
    let error = Target::load(&config).unwrap_err().to_string();
    assert!(error.contains("noc.json, which does not exist"), "{error}");
}

#[test]
fn body_times_match_sums_done_on_paper() {
    let target = Target::builtin("mesh64").unwrap();
    let widths = Widths::new(8, 32);
    // 16 beats in, 32 + 642 + 7 * 642 cycles in the crossbar, and 16 beats out.
    assert_eq!(target.mvmul_ns(2, widths), 16.0 + 5168.0 + 16.0);
    assert_eq!(
        target.vector_ns(VectorOp::Vvmul, 100, widths),
        4.0 + 28.0 + 7.0
    );
    assert_eq!(target.net_ns(CoreId(3), Endpoint::Memory, 128), Some(240.0));
    let global = [target.global_read_ns(128), target.global_write_ns(128)];
    assert_eq!(global, [8.0, 8.0]);
}
