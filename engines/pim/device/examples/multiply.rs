//! Multiplies one matrix on a device, for `scripts/bench-device.py`. Both input and output are JSON.

use std::error::Error;
use std::time::Instant;

use kiln_pim_device::{Array, Device, Hardware, Scratch};
use kiln_pim_machine::bundle::Matrix;
use kiln_pim_machine::target::Target;

#[derive(serde::Deserialize)]
struct Request {
    device: Device,
    cell_bits: u32,
    weights: Vec<Vec<i8>>,
    inputs: Vec<Vec<i32>>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
    let mut target = Target::builtin("mesh64").ok_or("there is no mesh64")?;
    target.chip.core_config.matrix_config.cell_precision = request.cell_bits;
    let (rows, columns) = (request.weights.len(), request.weights[0].len());
    let matrix = Matrix {
        rows,
        columns,
        weights: request.weights.concat(),
    };
    let mut array = Array::program(
        Hardware {
            device: &request.device,
            target: &target,
        },
        &matrix,
        8,
        0,
    );
    array.calibrate(&request.inputs, 8, 1);

    let (mut results, mut scratch) = (
        vec![vec![0; columns]; request.inputs.len()],
        Scratch::default(),
    );
    let started = Instant::now();
    for ((inputs, results), key) in request.inputs.iter().zip(&mut results).zip(2..) {
        array.multiply(inputs, 8, key, &mut scratch, results);
    }
    let seconds = started.elapsed().as_secs_f64();
    println!(
        "{}",
        serde_json::json!({ "results": results, "seconds": seconds, "ranges": array.calibrated_ranges() })
    );
    Ok(())
}
