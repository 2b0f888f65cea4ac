//! Programs of random instructions never cause a panic, and the executor and the simulator, which
//! share no logic, agree on which of them deadlock.

use kiln_pim_machine::executor::{ExecutionError, execute};
use kiln_pim_machine::simulator::{Mode, Options, SimulationError, simulate};
use rand_pcg::Pcg32;
use rand_pcg::rand_core::{RngCore, SeedableRng};

use crate::assembly::{REGION_BYTES, bundle, chip};

const PROGRAMS: u64 = 1500;

fn pick<T: Copy>(random: &mut Pcg32, choices: &[T]) -> T {
    choices[random.next_u32() as usize % choices.len()]
}

/// Runs three cores of random lines both ways, and returns whether each way deadlocks, if it tells.
fn deadlocks(seed: u64, line: fn(&mut Pcg32) -> String) -> [Option<bool>; 2] {
    let random = &mut Pcg32::seed_from_u64(seed);
    let texts = ["st rd=4 size=64", "lldi", "lldi"].map(|last| {
        let lines = Vec::from_iter((0..pick(random, &[0, 1, 2, 4])).map(|_| line(random)));
        format!("lldi len=1024; {}; {last}", lines.join(";"))
    });
    let bundle = bundle(&texts.each_ref().map(String::as_str));
    let mut target = chip();
    target.chip.core_config.rob_size = pick(random, &[1, 3]);
    let executed = match execute(&bundle, &target, &[vec![vec![1; REGION_BYTES]]]) {
        Ok(_) => Some(false),
        Err(ExecutionError::Deadlock(_)) => Some(true),
        Err(_) => None,
    };
    let simulated = simulate(&bundle.program, &target, &Options::new(Mode::OnePass));
    [
        executed,
        Some(matches!(simulated, Err(SimulationError::Deadlock(_)))),
    ]
}

#[test]
fn both_find_the_same_deadlocks() {
    let transfer = |random: &mut Pcg32| {
        let op = pick(random, &["send", "recv", "vrelu", "vrelu"]);
        format!("{op} core={} size=1 len=1", pick(random, &[0, 1, 2]))
    };
    let mut outcomes = [0; 2];
    for seed in 0..PROGRAMS {
        let [executed, simulated] = deadlocks(seed, transfer);
        assert_eq!(executed, simulated, "seed {seed}");
        outcomes[usize::from(executed == Some(true))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn extreme_operands_end_in_a_result_or_an_error() {
    let anything = |random: &mut Pcg32| {
        let ops = "smul saddi mvmul vvadd vvmul vvdmul vvsll vvsra vavg vmv vsigm vrsu ld st lmv sync wait";
        let op = pick(random, &Vec::from_iter(ops.split(' ')));
        let [imm, len] =
            [(); 2].map(|()| pick(random, &[0, 1, 3, 200, 1 << 31, u32::MAX >> 1, u32::MAX]));
        let [rd, rs1, rs2] = [(); 3].map(|()| pick(random, &[0, 6, 8, 9, 31]));
        let [ibiw, obiw] = [(); 2].map(|()| pick(random, &[1, 8, 17, 32]));
        format!(
            "sldi rd=9 imm={imm}; setbw ibiw={ibiw} obiw={obiw};
             {op} rd={rd} rs1={rs1} rs2={rs2} imm={imm} len={len} size={len} mbiw=8 wait_value={len}"
        )
    };
    let ran = (0..PROGRAMS).filter(|&seed| deadlocks(seed, anything)[0] == Some(false));
    assert!((100..PROGRAMS as usize).contains(&ran.count()));
}
