//! The simulator on small programs. One-pass figures here are what HEAPLab's pimsim-nn prints.

use kiln_pim_machine::simulator::{
    Hazards, Mode, Options, Report, SimulationError, Timing, simulate, simulate_listing,
};
use kiln_pim_machine::target::{Mesh, Target};
use serde_json::{Value, json};

use crate::assembly::listing;

/// Widths of 8, and r1 to r4 pointing at buffers that lie well apart. It takes 5 cycles.
const PREAMBLE: &str = "setbw ibiw=8 obiw=8; sldi rd=1 imm=1000; sldi rd=2 imm=2000; sldi rd=3 imm=3000; sldi rd=4 imm=4000";
/// Its body takes 8 + 32 + 8 ns.
const RELU: &str = "vrelu rd=2 rs1=1 len=64";

/// A 2 x 2 mesh whose memories move 16 bytes in 2 ns, with these settings for each core.
fn chip(settings: Value) -> Target {
    let memory = json!({"read_latency_cycle": 2, "write_latency_cycle": 2,
        "read_dynamic_energy": 3, "write_dynamic_energy": 5});
    let mut core = json!({"local_memory_config": memory, "vector_alu_dynamic_energy": 7,
        "matrix_config": {"xbar_array_count": 3, "xbar_size": [16, 16], "cell_precision": 8,
            "dac_count": 16, "period": 1, "xbar_read_power": 0.5, "adc_dynamic_power": 0.25}});
    core.as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    let config = json!({"chip_config": {"core_cnt": 4, "core_config": core, "global_memory_config": memory}});
    Target::from_json(&config, Mesh::default()).unwrap().target
}

fn run(cores: &[&str], target: &Target, options: Options) -> Result<Report, SimulationError> {
    let texts = Vec::from_iter(cores.iter().map(|text| format!("{PREAMBLE}; {text}")));
    simulate_listing(&listing(&texts, &[1, 2]), target, &options)
}

fn serial(cores: &[&str], mode: Mode) -> Result<Report, SimulationError> {
    run(cores, &chip(json!({})), Options::new(mode))
}

#[track_caller]
fn expect(settings: Value, cores: &[&str], latency_ns: f64, energy_pj: f64) {
    let report = run(cores, &chip(settings), Options::new(Mode::OnePass)).unwrap();
    // SystemC orders what happens at the same instant on several cores as it pleases.
    let slack_ns = if cores.len() > 1 { 1.0 } else { 0.0 };
    let slack_pj = 1e-6 + slack_ns * report.energy.leakage / report.timing.ns();
    assert!(
        (report.timing.ns() - latency_ns).abs() <= slack_ns,
        "{report:?}"
    );
    assert!(
        (report.energy.total_pj() - energy_pj).abs() <= slack_pj,
        "{report:?}"
    );
}

#[test]
fn a_serial_core_takes_the_sum_of_its_instructions() {
    let work =
        "mvmul rd=2 rs1=1 group=1 mbiw=8; setbw ibiw=8 obiw=32; vvmul rd=3 rs1=1 rs2=2 len=40;
                lldi rd=1 len=33; lmv rd=2 rs1=1 len=20 size=20; ld rd=1 size=64; st rs1=1 size=64";
    expect(json!({}), &[work], 515.0, 1782.0);
    expect(json!({"period": 1.6}), &[work], 529.6, 1811.2);
    expect(
        json!({"inst_fetch_dynamic_power": 2, "scalar_dynamic_power": 3, "transfer_static_power": 4}),
        &[work],
        515.0,
        3878.0,
    );
}

#[test]
fn cores_queue_for_global_memory_and_for_their_own_port() {
    expect(
        json!({}),
        &["ld size=640", "sldi; ld size=320", "st size=32"],
        185.0,
        1420.0,
    );
    let fan_out = "send rs1=1 core=1 size=320; send rs1=1 core=2 size=16";
    expect(
        json!({}),
        &[fan_out, "recv rd=1 size=320", "recv rd=1 size=16"],
        177.0,
        2026.0,
    );
    expect(
        json!({}),
        &[
            &format!("{RELU}; sync core=1"),
            &format!("wait wait_value=1; {RELU}"),
        ],
        114.0,
        508.0,
    );
}

#[test]
fn a_reorder_buffer_overlaps_what_does_not_conflict() {
    let deep = || json!({"rob_size": 4});
    let product = "mvmul rd=2 rs1=1 mbiw=8";
    let after = |second: &str| format!("{product}; {second}");
    expect(
        deep(),
        &[&after("mvmul rd=3 rs1=1 group=1 mbiw=8")],
        342.0,
        1203.0,
    );
    expect(deep(), &[&after("mvmul rd=3 rs1=1 mbiw=8")], 639.0, 1640.0);
    expect(deep(), &[&after("vrelu rd=2 rs1=3 len=64")], 332.0, 905.0);
    expect(deep(), &[&after("vrelu rd=3 rs1=2 len=64")], 374.0, 989.0);
    // Buffers that only touch, a cap that looks like an address, and an offset.
    expect(
        deep(),
        &[&after("sldi rd=5 imm=2016; vrelu rd=3 rs1=5 len=64")],
        374.0,
        989.0,
    );
    expect(
        deep(),
        &[&after("vrsu rd=3 rs1=4 rs2=2 len=64")],
        374.0,
        989.0,
    );
    let shifted = r#"vrelu rd=3 rs1=4 len=64 offset={"offset_select":1,"offset_value":-2000}"#;
    expect(deep(), &[&after(shifted)], 374.0, 989.0);
    // A store's real dependency is missed.
    expect(deep(), &[&after("st rs1=2 size=16")], 326.0, 887.0);
}

/// Three stages, of which the middle one is the slowest.
fn pipeline() -> [String; 3] {
    [
        "send rs1=1 core=1 size=16".to_owned(),
        format!("recv rd=1 size=16; {RELU}; {RELU}; send rs1=2 core=2 size=16"),
        format!("recv rd=1 core=1 size=16; {RELU}"),
    ]
}

#[test]
fn the_interval_is_what_one_more_sample_adds_to_a_long_run() {
    for rob_size in [1, 2, 8] {
        let target = chip(json!({"rob_size": rob_size}));
        let unrolled = |passes: usize| {
            let stages = pipeline().map(|text| vec![text; passes].join(&format!("; {PREAMBLE};")));
            run(
                &stages.each_ref().map(String::as_str),
                &target,
                Options::new(Mode::OnePass),
            )
            .unwrap()
        };
        let (short, long) = (unrolled(20), unrolled(21));
        let stages = pipeline();
        let steady = run(
            &stages.each_ref().map(String::as_str),
            &target,
            Options::new(Mode::Repeat),
        )
        .unwrap();
        assert!(matches!(
            steady.timing,
            Timing::Repeat { recurred: true, .. }
        ));
        assert_eq!(steady.timing.ns(), long.timing.ns() - short.timing.ns());
        assert!(steady.timing.ns() < unrolled(1).timing.ns());
        assert_eq!(
            steady.energy.total_pj(),
            long.energy.total_pj() - short.energy.total_pj()
        );
    }
}

#[test]
fn uncoupled_cores_repeat_at_the_pace_of_the_slowest() {
    let slow = [RELU; 100].join(";");
    let options = Options {
        event_budget: 0,
        ..Options::new(Mode::Repeat)
    };
    let report = run(&[RELU, &slow], &chip(json!({})), options).unwrap();
    let interval_ns = 5.0 + 100.0 * 50.0;
    assert_eq!(report.timing.ns(), interval_ns);

    // A register that keeps growing means that no state ever recurs.
    let drifting = format!("saddi rd=9 rs1=9 imm=1; {slow}");
    let report = run(&[RELU, &drifting], &chip(json!({})), options).unwrap();
    let interval_ns = interval_ns + 1.0;
    assert_eq!(
        report.timing,
        Timing::Repeat {
            interval_ns,
            recurred: false,
            passes: 8
        }
    );
}

#[test]
fn a_timeline_holds_each_instruction_for_one_period() {
    let stages = pipeline();
    let timeline = |mode| {
        let options = Options {
            timeline: true,
            ..Options::new(mode)
        };
        let report = run(
            &stages.each_ref().map(String::as_str),
            &chip(json!({})),
            options,
        )
        .unwrap();
        let timeline = report.timeline.unwrap();
        assert_eq!(timeline.duration_ns, report.timing.ns());
        timeline
    };
    let first = timeline(Mode::OnePass);
    let spans = first.tracks[1].spans.iter();
    let spans =
        Vec::from_iter(spans.map(|it| (it.index, it.start_ns, it.blocked_until_ns, it.end_ns)));
    assert_eq!(
        spans[..3],
        [
            (5, 8.0, 12.0, 24.0),
            (6, 26.0, 26.0, 74.0),
            (7, 76.0, 76.0, 124.0)
        ]
    );

    let steady = timeline(Mode::Repeat);
    for (track, overhead) in steady.tracks.iter().zip([5.0 + 2.0, 5.0 + 8.0, 5.0 + 4.0]) {
        assert!(track.spans.is_sorted_by(|a, b| a.end_ns <= b.start_ns));
        let covered: f64 = track.spans.iter().map(|it| it.end_ns - it.start_ns).sum();
        assert_eq!(covered + overhead, steady.duration_ns);
    }
    let blocked = |core: usize| -> f64 {
        steady.tracks[core]
            .spans
            .iter()
            .map(|it| it.blocked_until_ns - it.start_ns)
            .sum()
    };
    assert!(blocked(0) > 100.0 && blocked(1) < 10.0, "{steady:?}");
}

#[test]
fn a_deadlock_names_its_cores_even_while_another_runs_on() {
    let cores = [
        RELU,
        "send core=2 size=1",
        "send core=1 size=1",
        "wait event_register=3 wait_value=1",
    ];
    for mode in [Mode::OnePass, Mode::Repeat] {
        assert_eq!(
            serial(&cores, mode).unwrap_err().to_string(),
            "deadlock: core 1, pass 0, instruction 5 (send rs1=0 core=2 size=1); \
             core 2, pass 0, instruction 5 (send rs1=0 core=1 size=1); \
             core 3, pass 0, instruction 5 (wait event_register=3 wait_value=1)"
        );
    }
    let stray = serial(
        &["sync core=1 event_register=1", "wait wait_value=1"],
        Mode::Repeat,
    );
    assert!(matches!(stray, Err(SimulationError::Deadlock(sites)) if sites.len() == 1));
    // A long wait is no deadlock.
    let patient = serial(&["sync core=1", "wait wait_value=5000"], Mode::Repeat).unwrap();
    assert_eq!(patient.timing.ns(), 5000.0 * 9.0);
}

#[test]
fn what_pimsim_nn_would_get_wrong_is_a_warning() {
    let warnings = |cores: &[&str], rob_size: u32| {
        let report = run(
            cores,
            &chip(json!({"rob_size": rob_size})),
            Options::new(Mode::OnePass),
        );
        report.unwrap().warnings.join("\n")
    };
    let stepping = format!("saddi rd=1 rs1=1 imm=64; {RELU}");
    assert_eq!(warnings(&[&stepping], 1), "");
    assert!(warnings(&[&stepping], 2).contains("instruction 5 (saddi rd=1 rs1=1 imm=64) updates"));
    assert!(warnings(&["sldi"], 1).contains("core 0 would never finish"));
    let late = format!("{RELU}; wait wait_value=1");
    assert!(warnings(&["sync core=1; sync core=1", &late], 1).contains("upstream pimsim-nn hangs"));
}

#[test]
fn an_impossible_program_is_an_error() {
    let empty = listing(&[""], &[]).program;
    let refusal = simulate(&empty, &chip(json!({})), &Options::new(Mode::Repeat));
    assert!(refusal.unwrap_err().to_string().contains("no instructions"));
    let lonely = serial(&["send core=3"], Mode::OnePass);
    assert!(lonely.unwrap_err().to_string().contains("has no core 3"));
    let sluggish = chip(json!({"vector_latency_cycle": 2_000_000_000}));
    for mode in [Mode::OnePass, Mode::Repeat] {
        let endless = run(&["vrelu len=4000000000"], &sluggish, Options::new(mode));
        assert_eq!(endless.unwrap_err(), SimulationError::TooLong);
    }
    let lopsided = run(
        &["vrelu len=1000", "lldi"],
        &sluggish,
        Options::new(Mode::Repeat),
    );
    assert!(
        lopsided
            .unwrap_err()
            .to_string()
            .starts_with("core 1 repeats millions")
    );
}

#[test]
fn true_dependencies_are_those_of_the_bytes() {
    let times = |work: &str| {
        [Hazards::Pimsim, Hazards::True].map(|hazards| {
            let options = Options {
                hazards,
                ..Options::new(Mode::OnePass)
            };
            run(&[work], &chip(json!({"rob_size": 8})), options)
                .unwrap()
                .timing
                .ns()
        })
    };
    let missed = [
        format!("ld rd=1 rs1=6 size=640; {RELU}"),
        format!("{RELU}; st rd=6 rs1=2 size=64"),
        "sldi rd=5 imm=1; vmv rd=1 rs1=3 rs2=5 len=64; lmv rd=4 rs1=1 len=64 size=64".to_owned(),
    ];
    for work in missed {
        let [believed, real] = times(&work);
        assert!(believed < real, "{work}");
    }
    // These buffers only touch.
    let [believed, real] = times(&format!(
        "sldi rd=5 imm=2064; {RELU}; lmv rd=4 rs1=5 len=64 size=64"
    ));
    assert!(real < believed);
    let [believed, real] = times(&format!("{RELU}; lmv rd=4 rs1=2 len=64 size=64"));
    assert_eq!(believed, real);
}

#[test]
fn a_negative_length_takes_the_time_of_none_and_is_named() {
    let [negative, none] = ["-3", "0"].map(|len| {
        let text = format!("vrelu rd=2 rs1=1 len={len}; ld rd=1 size={len} offset=null");
        serial(&[&text], Mode::OnePass).unwrap()
    });
    assert_eq!(negative.timing.ns(), none.timing.ns());
    assert!(negative.warnings[0].contains("instruction 5 has a negative length"));
    assert_eq!(none.warnings, [""; 0]);
}
