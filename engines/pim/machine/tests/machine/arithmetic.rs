//! What the executor computes for each instruction, against values worked out on paper.

use kiln_pim_machine::executor::{ExecutionError, Violation, execute};

use crate::assembly::{COLUMNS, REGION_BYTES, ROWS, bundle, chip};

/// Runs `instruction` with `first` at r0, `second` at r8, `scalar` in r9 and the result at r10.
/// Returns `count` results of `result_bytes` each.
fn run(
    instruction: &str,
    [ibiw, obiw]: [usize; 2],
    [first, second]: [&[i32]; 2],
    scalar: i32,
    (count, result_bytes): (usize, usize),
) -> Result<Vec<i32>, ExecutionError> {
    let mut input = vec![0; REGION_BYTES];
    for (values, half) in [first, second].iter().zip(input.chunks_mut(32)) {
        let bytes = values
            .iter()
            .flat_map(|it| it.to_le_bytes().into_iter().take(ibiw.div_ceil(8)));
        half.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
    }
    let text = format!(
        "ld rs1=2 size=64; sldi rd=8 imm=32; sldi rd=9 imm={scalar}; sldi rd=10 imm=100;
         lldi rd=10 len=64; setbw ibiw={ibiw} obiw={obiw}; {instruction}; st rd=4 rs1=10 size=64"
    );
    let output = execute(&bundle(&[&text]), &chip(), &[vec![input]])?
        .remove(0)
        .remove(0);
    let (results, rest) = output.split_at(count * result_bytes);
    assert!(
        rest.iter().all(|&byte| byte == 0),
        "{instruction} wrote too much"
    );
    let decode = |bytes: &[u8]| {
        let (&top, low) = bytes.split_last().unwrap();
        low.iter().rev().fold(i32::from(top as i8), |sum, &byte| {
            sum * 256 + i32::from(byte)
        })
    };
    Ok(results.chunks(result_bytes).map(decode).collect())
}

fn binary(op: &str, widths: [usize; 2], operands: [&[i32]; 2], expected: &[i32], bytes: usize) {
    let instruction = format!("{op} rd=10 rs2=8 len={}", operands[0].len());
    let results = run(&instruction, widths, operands, 0, (expected.len(), bytes));
    assert_eq!(results.unwrap(), expected, "{op}");
}

fn unary(
    op: &str,
    widths: [usize; 2],
    (values, scalar): (&[i32], i32),
    expected: &[i32],
    bytes: usize,
) {
    let instruction = format!("{op} rd=10 rs2=9 len={}", expected.len());
    let results = run(
        &instruction,
        widths,
        [values, &[]],
        scalar,
        (expected.len(), bytes),
    );
    assert_eq!(results.unwrap(), expected, "{op}");
}

#[test]
fn two_vector_instructions_write_the_width_that_the_isa_gives_them() {
    binary(
        "vvadd",
        [32, 8],
        [&[70_000, -5], &[1, -70_000]],
        &[70_001, -70_005],
        4,
    );
    binary("vvsub", [16, 32], [&[300, -5], &[1, 600]], &[299, -605], 2);
    binary("vvmax", [8, 32], [&[-128, 7], &[-3, -100]], &[-3, 7], 1);
    binary(
        "vvmul",
        [8, 32],
        [&[-128, 7], &[-128, -100]],
        &[16_384, -700],
        4,
    );
    binary(
        "vvmul",
        [24, 32],
        [&[-70_000], &[30_000]],
        &[-2_100_000_000],
        4,
    );
    binary(
        "vvsll",
        [8, 16],
        [&[-3, 1, 0], &[4, 14, 63]],
        &[-48, 16_384, 0],
        2,
    );
    binary(
        "vvsra",
        [32, 8],
        [&[-1025, 1023, -1], &[4, 4, 40]],
        &[-65, 63, -1],
        1,
    );
    binary(
        "vvdmul",
        [8, 16],
        [&[100, -2, 3], &[100, 50, 1]],
        &[9903],
        2,
    );
}

#[test]
fn caps_and_strides_are_the_value_of_rs2() {
    unary(
        "vrsl",
        [32, 32],
        (&[-900, -128, 900], -128),
        &[-128, -128, 900],
        4,
    );
    unary(
        "vrsu",
        [32, 8],
        (&[-128, 127, 900], 127),
        &[-128, 127, 127],
        1,
    );
    unary("vrsu", [8, 32], (&[-9, 5], -2), &[-9, -2], 4);
    unary(
        "vmv",
        [16, 8],
        (&[500, 1, 2, -600, 4, 5, 700], 3),
        &[500, -600, 700],
        2,
    );
    unary("vrelu", [16, 8], (&[-500, 500], 0), &[0, 500], 2);
    let floor = run(
        "vavg rd=10 rs2=9 len=3",
        [8, 16],
        [&[-1, 99, -2, 99, -4], &[]],
        2,
        (1, 2),
    );
    assert_eq!(floor.unwrap(), [-3]);
}

#[test]
fn sigmoid_and_tanh_are_q16_16_rounded_to_nearest() {
    let inputs = [0, 65_536, -32_768, i32::MAX, i32::MIN];
    // 65536 times 0.7310586, 0.3775407, 0.7615942 and -0.4621172.
    unary(
        "vsigm",
        [32, 32],
        (&inputs, 0),
        &[32_768, 47_911, 24_743, 65_536, 0],
        4,
    );
    unary(
        "vtanh",
        [32, 32],
        (&inputs, 0),
        &[0, 49_912, -30_285, 65_536, -65_536],
        4,
    );
}

#[test]
fn mvmul_is_the_exact_product_over_all_of_the_groups_columns() {
    let matrix = &bundle(&[""]).matrices[0][0];
    let cases: [(usize, [i32; ROWS]); 4] = [
        (8, [-128, 127, -128, 5, -1]),
        (8, [0, 3, 0, 0, -7]),
        (8, [0; ROWS]),
        (16, [30_000, -32_768, 0, 1, 2]),
    ];
    for (ibiw, inputs) in cases {
        for (relu, least) in [(0, i32::MIN), (1, 0)] {
            let column = |column| {
                let weight = |row| i32::from(matrix.weights[row * COLUMNS + column]);
                (0..ROWS)
                    .map(|row| inputs[row] * weight(row))
                    .sum::<i32>()
                    .max(least)
            };
            let instruction = format!("mvmul rd=10 mbiw=8 relu={relu}");
            let results = run(&instruction, [ibiw, 32], [&inputs, &[]], 0, (COLUMNS, 4));
            assert_eq!(results.unwrap(), Vec::from_iter((0..COLUMNS).map(column)));
        }
    }
}

#[test]
fn a_result_may_replace_an_operand_of_another_width() {
    let text = "vvmul rs2=8 len=3; setbw ibiw=32 obiw=8; vvadd rs2=0 len=3;
                vrsu rs2=9 len=3; lmv rd=10 len=3 size=3";
    let results = run(text, [8, 32], [&[2, -3, 100], &[5, 6, 100]], 127, (3, 1));
    assert_eq!(results.unwrap(), [20, -36, 127]);
}

#[test]
fn scalar_arithmetic_reaches_the_next_instruction() {
    let text = "sldi rd=11 imm=7; smul rd=12 rs1=9 rs2=11; sadd rd=12 rs1=12 rs2=9;
                ssub rd=12 rs1=12 rs2=11; smuli rd=12 rs1=12 imm=-2; saddi rd=12 rs1=12 imm=4;
                vrsu rd=10 rs2=12 len=1";
    assert_eq!(run(text, [8, 8], [&[127], &[]], 3, (1, 1)).unwrap(), [-30]);
}

#[test]
fn a_result_one_past_its_width_is_an_error() {
    for (instruction, widths, first, second, element, value, bits) in [
        ("vvadd rs2=8 len=2", [8, 32], [126, 127], [1, 1], 1, 128, 8),
        (
            "vvsub rs2=8 len=2",
            [32, 32],
            [i32::MIN, 0],
            [1, 1],
            0,
            -(1 << 31) - 1,
            32,
        ),
        (
            "vvmul rs2=8 len=2",
            [32, 32],
            [-65_536, 65_536],
            [32_768; 2],
            1,
            1 << 31,
            32,
        ),
        (
            "vvsll rs2=8 len=1",
            [8, 32],
            [1, 0],
            [31, 0],
            0,
            1 << 31,
            32,
        ),
        ("vrsu len=2", [32, 8], [-128, -129], [0, 0], 1, -129, 8),
        ("vrelu len=2", [4, 4], [7, 8], [0, 0], 1, 8, 4),
        ("mvmul mbiw=8", [8, 8], [-1, 0], [0, 0], 0, 128, 8),
        (
            "smuli rd=9 rs1=8 imm=67108864",
            [8, 8],
            [0, 0],
            [0, 0],
            0,
            1 << 31,
            32,
        ),
    ] {
        let error = run(instruction, widths, [&first, &second], 0, (0, 1)).unwrap_err();
        let expected = Violation::Overflow {
            element,
            value,
            bits,
        };
        assert!(
            matches!(&error, ExecutionError::At { violation, .. } if *violation == expected),
            "{instruction}: {error}"
        );
    }
    let backwards = run("vvsra rs2=8 len=1", [8, 8], [&[1], &[-1]], 0, (0, 1));
    assert!(backwards.unwrap_err().to_string().contains("shifted by -1"));
}
