//! Target files as users write them, and the timing rules that follow from them.

use std::fs;

use kiln_pim_machine::isa::{CoreId, VectorOp, Widths};
use kiln_pim_machine::simulator::{Mode, Options, simulate};
use kiln_pim_machine::target::{Endpoint, Loaded, Mesh, Target, TargetError, TargetFile};
use serde_json::{Value, json};

use crate::assembly::listing;

fn refusal(chip: Value) -> String {
    let loaded = Target::from_json(&json!({ "chip_config": chip }), Mesh::default());
    loaded.unwrap_err().to_string()
}

#[test]
fn a_bad_field_is_named_with_its_fix() {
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
        (
            with_matrix(json!({"xbar_size": [128, 0]})),
            "xbar_size[1]` is 0",
        ),
        (with_matrix(json!({"xbar_size": [128, 3]})), "at least 4"),
        (
            with_matrix(json!({"xbar_size": 128})),
            "a pair of whole numbers",
        ),
        (with_matrix(json!({"xbar_latency": -1})), "0 or more"),
        (with_matrix(json!({"pipeline_mode": 1})), "true or false"),
    ] {
        let refusal = refusal(chip);
        assert!(refusal.contains(message), "{refusal}");
    }
}

fn with_matrix(fields: Value) -> Value {
    json!({"core_config": {"matrix_config": fields}})
}

fn load(chip: Value) -> Loaded {
    Target::from_json(&json!({ "chip_config": chip }), Mesh::default()).unwrap()
}

fn with_noc(config: &Value, noc: &Value) -> Result<Loaded, TargetError> {
    let texts = [config, noc].map(Value::to_string);
    let [config, noc] = texts.each_ref().map(|text| TargetFile {
        name: "file",
        bytes: text.as_bytes(),
    });
    Target::parse(config, noc)
}

#[test]
fn a_misspelt_or_misplaced_key_is_refused() {
    for (chip, meant) in [
        (json!({"core_count": 4}), "core_cnt"),
        (json!({"cores": 4}), "core_cnt"),
        (json!({"Core-Cnt": 4}), "core_cnt"),
        (json!({"rob_size": 2}), "chip_config.core_config.rob_size"),
        (json!({"rob_sise": 2}), "chip_config.core_config.rob_size"),
        (with_matrix(json!({"adc_cnt": 2})), "adc_count"),
        (with_matrix(json!({"adcs": 2})), "adc_count"),
        (with_matrix(json!({"num_adcs": 2})), "adc_count"),
        (with_matrix(json!({"adc_bits": 8})), "adc_resolution"),
        (with_matrix(json!({"dac_bits": 2})), "dac_resolution"),
        (with_matrix(json!({"bits_per_cell": 2})), "cell_precision"),
        (with_matrix(json!({"crossbars": 2})), "xbar_array_count"),
        (with_matrix(json!({"xbar_rows": 64})), "xbar_size"),
        (with_matrix(json!({"adc_latency": 2})), "adc_latency_cycle"),
        (with_matrix(json!({"xbar_sizes": [8, 8]})), "xbar_size"),
    ] {
        let refusal = refusal(chip);
        assert!(refusal.contains(&format!("write `{meant}`")), "{refusal}");
    }
    let noc = json!({"latency": {}, "enrgy": {}});
    let refusal = with_noc(&json!({"chip_config": {}}), &noc).unwrap_err();
    assert!(refusal.to_string().contains("write `energy`"), "{refusal}");
}

#[test]
fn a_key_that_resembles_no_known_one_passes() {
    let notes = json!({"_comment": "ours", "_core_cnt": 9, "$schema": ""});
    assert_eq!(load(notes).warnings, [""; 0]);
    for key in [
        "comment",
        "name",
        "description",
        "version",
        "author",
        "notes",
    ] {
        assert_eq!(load(json!({key: 1})).warnings.len(), 1, "{key}");
    }
    for key in ["adc_type", "dac_vendor"] {
        let loaded = load(with_matrix(json!({key: "SAR"})));
        assert_eq!(loaded.warnings.len(), 1, "{key}");
    }
    let upstream = load(with_matrix(json!({"input_buffer_latency_cycle": 1})));
    assert!(upstream.warnings[0].contains("has no effect"));
}

#[test]
fn there_is_a_dac_for_each_row_unless_the_config_says_otherwise() {
    for rows in [64, 128, 256] {
        let silent = load(with_matrix(json!({"xbar_size": [rows, 64]})));
        let stated = load(with_matrix(
            json!({"xbar_size": [rows, 64], "dac_count": rows}),
        ));
        assert_eq!(silent.target, stated.target);
        let matrix = silent.target.chip.core_config.matrix_config;
        assert_eq!(matrix.drives(8), 8.0);
    }
}

#[test]
fn more_converters_than_a_crossbar_can_use_are_refused() {
    for (fields, message) in [
        (
            json!({"adc_count": 129}),
            "more than the 128 crossbar columns",
        ),
        (
            json!({"xbar_size": [64, 64], "dac_count": 128}),
            "more than the 64 crossbar rows",
        ),
        (json!({"dac_resolution": 9}), "more than the 8 input bits"),
    ] {
        let refusal = refusal(with_matrix(fields));
        assert!(refusal.contains(message), "{refusal}");
    }
    assert_eq!(
        load(with_matrix(json!({"adc_count": 128}))).warnings,
        [""; 0]
    );
    let uneven = load(with_matrix(json!({"adc_count": 12})));
    assert!(uneven.warnings[0].contains("only 120 of the 128 crossbar columns"));

    let mut changed = Target::builtin("mesh64").unwrap();
    changed.check().unwrap();
    changed.chip.core_config.matrix_config.adc_count = 256;
    assert!(
        changed
            .check()
            .unwrap_err()
            .to_string()
            .contains("adc_count")
    );
}

#[test]
fn a_program_that_needs_a_pair_which_the_noc_table_lacks_is_not_timed() {
    let program = listing(&["send core=1 size=8", "recv core=0 size=8"], &[]).program;
    let time = |latency: Value| {
        let config = json!({"chip_config": {"core_cnt": 2}});
        let loaded = with_noc(&config, &json!({ "latency": latency })).unwrap();
        simulate(&program, &loaded.target, &Options::new(Mode::OnePass))
    };
    time(json!({"0": {"1": 4}, "1": {"0": 4}})).unwrap();
    let refusal = time(json!({"0": {"1": 4}})).unwrap_err().to_string();
    assert!(
        refusal.contains("no entry from core 1 to core 0"),
        "{refusal}"
    );
}

#[test]
fn mesh64_has_the_power_figures_of_the_sweep_example() {
    let example = include_str!("../../../../../examples/sweep/chip.json");
    let example = Target::from_json(&serde_json::from_str(example).unwrap(), Mesh::default());
    let figures = |target: Target| {
        let mut figures = kiln_config_reader::flatten(&target.config_json());
        figures.retain(|(key, _)| key.ends_with("_power") || key.ends_with("_energy"));
        figures
    };
    let built = Target::builtin("mesh64").unwrap();
    assert_eq!(built.energy_omissions(), ["control logic"]);
    assert_eq!(figures(built), figures(example.unwrap().target));
}

#[test]
fn energy_needs_a_figure_for_the_crossbars_or_their_adcs() {
    for (key, enough) in [
        ("output_buffer_dynamic_power", false),
        ("dac_dynamic_power", false),
        ("xbar_read_power", true),
        ("adc_dynamic_power", true),
    ] {
        let target = load(with_matrix(json!({key: 0.1}))).target;
        assert_eq!(target.has_power_figures(), enough, "{key}");
    }
}

#[test]
fn what_the_energy_leaves_out_is_named() {
    let idle = load(with_matrix(json!({"adc_static_power": 1})));
    assert!(!idle.target.has_power_figures());
    let partial =
        with_matrix(json!({"xbar_read_power": 2, "adc_dynamic_power": 1, "adc_static_power": 1}));
    let noc = json!({"latency": {"0": {"-10": 4}}});
    let target = with_noc(&json!({ "chip_config": partial }), &noc)
        .unwrap()
        .target;
    assert!(target.has_power_figures());
    assert_eq!(
        target.energy_omissions().join(", "),
        "DACs, sample-and-hold, shift adders, output buffers, vector unit, local memory, \
         global memory, NoC links, control logic, adc_static_power"
    );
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
    assert_eq!(target.mvmul_ns(2, 8, widths), 16.0 + 5168.0 + 16.0);
    assert_eq!(
        target.vector_ns(VectorOp::Vvmul, 100, widths),
        4.0 + 28.0 + 7.0
    );
    assert_eq!(target.net_ns(CoreId(3), Endpoint::Memory, 128), Some(240.0));
    let global = [target.global_read_ns(128), target.global_write_ns(128)];
    assert_eq!(global, [8.0, 8.0]);
}
