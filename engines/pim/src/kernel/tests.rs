use kiln_pim_machine::isa::{Instruction, VectorOp};

use crate::fixture::Fixture;

/// How many of the instructions of all tasks of this operator are `wanted`.
fn count(case: &str, operator: &str, wanted: fn(&Instruction) -> bool) -> usize {
    let fixture = Fixture::new(case);
    let (chip, tiling) = (fixture.chip(), fixture.schedule().tiling);
    let tasks = tiling
        .tasks
        .iter()
        .filter(|task| fixture.network.nodes[task.node].op.name() == operator);
    let codes = tasks.map(|task| {
        (
            task,
            tiling
                .context(&chip, &fixture.network)
                .assemble(&task.kernel),
        )
    });
    let checked =
        codes.inspect(|(task, code)| assert_eq!(task.instructions, code.instructions.len()));
    checked
        .flat_map(|(_, code)| code.instructions)
        .filter(wanted)
        .count()
}

#[test]
fn a_product_of_two_tensors_takes_one_dot_product_for_each_result() {
    let is_dot = |it: &Instruction| {
        matches!(
            it,
            Instruction::Vector {
                op: VectorOp::Vvdmul,
                ..
            }
        )
    };
    // Four heads of 7 x 7 scores, and of 7 x 9 results.
    assert_eq!(
        count("masked_attention_layer", "matmul", is_dot),
        4 * 7 * (7 + 9)
    );
}

#[test]
fn a_dense_layer_feeds_each_chunk_of_its_input_once() {
    let is_mvmul = |it: &Instruction| matches!(it, Instruction::Mvmul { .. });
    assert_eq!(
        count("gemm_tall_and_wide", "conv", is_mvmul),
        300_usize.div_ceil(128)
    );
}

#[test]
fn swish_takes_one_sigmoid_for_each_run_and_no_more_pieces() {
    let vectors = |wanted| count("silu", "elementwise", wanted);
    let sigmoids = vectors(|it| {
        matches!(
            it,
            Instruction::Vector {
                op: VectorOp::Vsigm,
                ..
            }
        )
    });
    assert!((1..=7).contains(&sigmoids));
    assert!(vectors(|it| matches!(it, Instruction::Vector { .. })) <= 20 * sigmoids);
}
