//! The executor streams samples through a correct pipeline, and names what is wrong with others.

use kiln_pim_machine::bundle::Bundle;
use kiln_pim_machine::executor::{ExecutionError, Frame, execute};
use kiln_pim_machine::target::{Target, TargetFile};

use crate::assembly::{FIRST, REGION_BYTES, bundle, chip};

const LOAD: &str = "ld rs1=2 size=64";
const STORE: &str = "st rd=4 size=64";
const SPILL: &str = "st rd=6 size=64";
const RELOAD: &str = "ld rs1=6 size=64";

fn samples(count: usize) -> Vec<Frame> {
    let sample = |n| {
        vec![Vec::from_iter(
            (0..REGION_BYTES).map(|at| ((at + 7 * n) as u8).wrapping_sub(40)),
        )]
    };
    (0..count).map(sample).collect()
}

fn run(cores: &[&[&str]], count: usize) -> Result<Vec<Frame>, ExecutionError> {
    let texts = Vec::from_iter(cores.iter().map(|lines| lines.join(";")));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    execute(&bundle(&texts), &chip(), &samples(count))
}

/// Expects an error at `[core, pass, instruction]`, counting from the end of the preamble.
#[track_caller]
fn expect(cores: &[&[&str]], [core, pass, index]: [usize; 3], words: &str) {
    let message = run(cores, 1).unwrap_err().to_string();
    let site = format!("core {core}, pass {pass}, instruction {} (", FIRST + index);
    assert!(
        message.starts_with(&site) && message.contains(words),
        "{message}"
    );
}

#[test]
fn each_sample_passes_through_three_stages_to_its_own_output() {
    let add_one = "sldi rd=8 imm=100; ld rd=8 size=64; vvadd rs2=8 len=64";
    let stages: [&[&str]; 3] = [
        &[LOAD, add_one, "send core=1 size=64"],
        &[
            "recv core=0 size=64",
            add_one,
            SPILL,
            "sync core=2",
            "wait wait_value=1",
        ],
        &["wait wait_value=1", RELOAD, "sync core=1", add_one, STORE],
    ];
    for count in [0, 1, 7] {
        let mut expected = samples(count);
        expected
            .iter_mut()
            .flatten()
            .flatten()
            .for_each(|it| *it = it.wrapping_add(3));
        assert_eq!(run(&stages, count).unwrap(), expected);
    }
}

#[test]
fn cores_may_share_the_output_and_a_load_may_span_stores_and_regions() {
    let first = [
        "ld size=128; sldi rd=8 imm=64; st rd=4 rs1=8 size=40",
        "sync core=1",
    ];
    let second = [
        "sldi rd=3 imm=104; ld rs1=2 size=24; sldi rd=9 imm=168; st rd=8 size=24",
        "wait wait_value=1; ld rs1=4 size=64; sync core=0",
    ];
    let outputs = run(&[&[first[0], first[1], "wait wait_value=1"], &second], 4);
    assert_eq!(outputs.unwrap(), samples(4));
}

#[test]
fn accesses_stay_inside_each_memory() {
    let local = "lie outside the 1024 bytes of local memory";
    expect(&[&["lldi len=1024; lldi len=1025"]], [0, 0, 1], local);
    expect(&[&["sldi rd=8 imm=-1; lldi rd=8 len=1"]], [0, 0, 1], local);
    expect(
        &[&["saddi rd=8 rs1=8 imm=400; lldi rd=8 len=1"]],
        [0, 2, 1],
        local,
    );
    expect(
        &[
            &[LOAD, "send core=1 size=64"],
            &["sldi rd=8 imm=961; recv rd=8 size=64"],
        ],
        [1, 0, 1],
        local,
    );
    let global = "outside the 1024 bytes of global memory";
    expect(
        &[&[LOAD, "sldi rd=7 imm=960", SPILL, "sldi rd=7 imm=961", SPILL]],
        [0, 0, 4],
        global,
    );
    expect(&[&["sldi rd=6 imm=1", RELOAD]], [0, 0, 1], "at 4294967552");
}

#[test]
fn unwritten_memory_may_not_be_read() {
    expect(
        &[&["lldi len=4; mvmul mbiw=8"]],
        [0, 0, 1],
        "address 4 of local memory, which nothing",
    );
    expect(
        &[&["lldi len=130; sldi rd=8 imm=131; lldi rd=8 len=99; lmv len=200 size=200"]],
        [0, 0, 3],
        "address 130 of local",
    );
    expect(
        &[&["send core=1 size=1"], &["recv size=1"]],
        [0, 0, 0],
        "address 0 of local",
    );
    expect(
        &[&[LOAD, "st rd=6 size=63", RELOAD]],
        [0, 0, 2],
        "address 319 of global",
    );
    expect(&[&["ld rs1=4 size=1"]], [0, 0, 0], "address 128 of global");
}

#[test]
fn constants_and_inputs_may_not_be_written() {
    expect(
        &[&[LOAD, "st size=1"]],
        [0, 0, 1],
        "writes address 0 of global memory",
    );
    expect(
        &[&[LOAD, "sldi rd=5 imm=127", STORE]],
        [0, 0, 2],
        "writes address 127",
    );
}

#[test]
fn both_sides_of_a_transfer_must_agree_on_its_size() {
    let cores: [&[&str]; 2] = [&[LOAD, "send core=1 size=64"], &["recv size=63"]];
    expect(
        &cores,
        [0, 0, 1],
        "recv at core 1, pass 0, instruction 4 (recv rd=0 core=0 size=63)",
    );
}

#[test]
fn a_deadlock_lists_the_ring_before_those_that_wait_for_it() {
    let cores: [&[&str]; 3] = [
        &["recv core=2 size=1"],
        &[LOAD, "send core=2 size=1"],
        &[LOAD, "send core=1 size=1"],
    ];
    assert_eq!(
        run(&cores, 1).unwrap_err().to_string(),
        "deadlock: core 1, pass 0, instruction 5 (send rs1=0 core=2 size=1); \
         core 2, pass 0, instruction 5 (send rs1=0 core=1 size=1); \
         core 0, pass 0, instruction 4 (recv rd=0 core=2 size=1)"
    );
    let starved = run(&[&[LOAD, STORE, "wait wait_value=1"]], 1);
    assert!(matches!(starved, Err(ExecutionError::Deadlock(_))));
    let unbalanced = run(
        &[
            &[LOAD, "send core=1 size=1; send core=1 size=1"],
            &["recv size=1"],
        ],
        1,
    );
    assert!(
        unbalanced
            .unwrap_err()
            .to_string()
            .starts_with("deadlock: core 0, pass 1")
    );
}

#[test]
fn a_counter_may_not_be_able_to_overshoot() {
    let hang = "upstream pimsim-nn would hang";
    // Nothing holds the producer back, whichever core happens to run first.
    expect(&[&["sync core=1"], &["wait wait_value=1"]], [0, 2, 0], hang);
    expect(&[&["wait wait_value=1"], &["sync core=0"]], [1, 2, 0], hang);
    // Here the wait runs in time, but only by luck: the reply comes before it.
    let consumer = ["recv core=1 size=1; wait wait_value=1"];
    expect(
        &[&consumer, &["lldi len=1; sync core=0; send core=0 size=1"]],
        [1, 1, 1],
        hang,
    );
    let lucky =
        ["sync core=1 event_register=1; wait wait_value=1; wait event_register=2 wait_value=1"];
    let producer =
        ["sync core=0; sync core=0 event_register=2; wait event_register=1 wait_value=1"];
    expect(&[&lucky, &producer], [1, 1, 0], hang);
}

#[test]
fn conflicting_global_accesses_must_be_ordered() {
    let unordered = "no send, recv, sync or wait orders the two";
    expect(
        &[&[LOAD, SPILL], &[RELOAD]],
        [1, 0, 0],
        "with core 0, pass 2, instruction 5",
    );
    expect(
        &[&[LOAD, STORE], &[LOAD, "sldi rd=5 imm=191; st rd=4 size=1"]],
        [1, 0, 2],
        "address 191",
    );
    // A store after the signal is not covered by it.
    let late = [LOAD, "sync core=1", SPILL, "wait wait_value=1"];
    expect(
        &[&late, &["wait wait_value=1", RELOAD, "sync core=0"]],
        [1, 0, 1],
        unordered,
    );
    // The next sample may overwrite the buffer while this one is still being read.
    let eager = [LOAD, SPILL, "send core=1 size=1"];
    expect(
        &[
            &["recv core=1 size=1", RELOAD, STORE],
            &[LOAD, SPILL, "send core=0 size=1"],
        ],
        [0, 0, 1],
        "pass 1",
    );
    expect(
        &[&eager, &["recv size=1", RELOAD, STORE]],
        [0, 1, 1],
        "core 1, pass 0, instruction 5",
    );
}

#[test]
fn order_carries_through_a_third_core_and_back_through_a_rendezvous() {
    let writer = [LOAD, SPILL, "sync core=1; send core=2 size=1"];
    let relay = ["wait wait_value=1; sync core=2"];
    let reader = ["wait wait_value=1", RELOAD, STORE, "recv size=1"];
    assert_eq!(run(&[&writer, &relay, &reader], 5).unwrap(), samples(5));
}

#[test]
fn every_output_byte_is_stored_and_depends_only_on_the_sample() {
    let short = run(&[&[LOAD, "st rd=4 size=63"]], 1).unwrap_err();
    assert_eq!(
        short.to_string(),
        "no core stores byte 63 of output `out` in pass 0"
    );
    let drifting = run(
        &[&[LOAD, "saddi rd=9 rs1=9 imm=1; vrsl rs2=9 len=64", STORE]],
        2,
    );
    assert_eq!(
        drifting,
        Err(ExecutionError::Unrepeatable { first: 0, pass: 2 })
    );
}

#[test]
fn a_bundle_that_does_not_fit_the_chip_is_not_run() {
    let refusal = |text: &str, change: fn(&mut Bundle)| {
        let mut bundle = bundle(&[text]);
        change(&mut bundle);
        execute(&bundle, &chip(), &samples(1))
            .unwrap_err()
            .to_string()
    };
    for (text, words) in [
        ("lldi rd=32", "only 32 registers"),
        ("mvmul group=1 mbiw=8", "gives this core 1 groups"),
        ("mvmul mbiw=9", "weights have at most 8 bits"),
        ("send core=3", "has no core 3"),
        ("wait event_register=32", "32 event registers"),
        ("ld rs1=31", "even register"),
        ("setbw ibiw=64 obiw=8; lldi", "1 to 32 bits"),
        ("vavg", "vector is empty"),
        ("lldi; sldi", "cannot finish or repeat"),
    ] {
        assert!(refusal(text, |_| ()).contains(words), "{text}");
    }
    let changes: [(fn(&mut Bundle), _); 6] = [
        (
            |it| it.local_memory_bytes = 1 << 21,
            "2097152 bytes of local memory",
        ),
        (
            |it| it.program.cores[0].core.0 = 4,
            "not on this chip of 4 cores",
        ),
        (
            |it| it.program.cores[0].groups = vec![3],
            "uses 3 crossbars but has 2",
        ),
        (
            |it| it.program.cores[0].groups = vec![1],
            "holds 5 x 3 weights",
        ),
        (|it| it.inputs.clear(), "sample 0 does not fill the inputs"),
        (
            |it| drop(it.program.cores[0].instructions.drain(..1)),
            "no setbw",
        ),
    ];
    for (change, words) in changes {
        assert!(
            refusal("lldi len=1; vrelu len=1", change).contains(words),
            "{words}"
        );
    }
}

#[test]
fn a_pair_that_the_noc_table_lacks_is_refused() {
    let config = chip().config_json().to_string();
    let file = |bytes| TargetFile { name: "", bytes };
    let one_way = br#"{"latency": {"0": {"1": 4, "-10": 15}}}"#;
    let target = Target::parse(file(config.as_bytes()), file(one_way))
        .unwrap()
        .target;
    let bundle = bundle(&["lldi len=1; send core=1 size=1", "recv size=1"]);
    let error = execute(&bundle, &target, &samples(1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the NoC table has no entry from core 1 to core 0, which the program needs; \
         add it under `latency` in the NoC file"
    );
}
