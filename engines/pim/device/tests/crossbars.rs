//! Single matrices against exact products, against theory, and against figures recorded from
//! CrossSim 3.2 by `scripts/bench-device.py`.

use kiln_config_reader::Format;
use kiln_pim_device::{Array, Device, Hardware, Scratch};
use kiln_pim_machine::bundle::Matrix;
use kiln_pim_machine::target::Target;

const ROWS: usize = 128;

/// Whole numbers from -127 to 127, of which small ones are the likeliest.
fn seeded(count: usize, seed: u64) -> impl Iterator<Item = i32> {
    (seed..).take(count).map(|index| {
        let state = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let state = (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (state >> 57) as i32 - ((state >> 40) & 127) as i32
    })
}

struct Bench {
    target: Target,
    matrix: Matrix,
    weight_bits: u8,
    inputs: Vec<Vec<i32>>,
    input_bits: u8,
}

impl Bench {
    fn new(cell_bits: u32, columns: usize, vectors: usize) -> Self {
        let mut target = Target::builtin("mesh64").expect("it is built in");
        let config = &mut target.chip.core_config.matrix_config;
        (config.cell_precision, config.adc_resolution) = (cell_bits, None);
        let weights = seeded(ROWS * columns, 1 << 20).map(|it| it as i8).collect();
        let inputs = Vec::from_iter(seeded(ROWS * vectors, 1 << 30));
        let inputs = inputs.chunks(ROWS).map(<[i32]>::to_vec).collect();
        Self {
            target,
            matrix: Matrix {
                rows: ROWS,
                columns,
                weights,
            },
            weight_bits: 8,
            inputs,
            input_bits: 8,
        }
    }

    fn exact(&self) -> Vec<i64> {
        self.inputs
            .iter()
            .flat_map(|it| self.matrix.times(it, self.input_bits))
            .collect()
    }

    fn array(&self, device: &str) -> Array {
        let device = &Device::parse("device", device, Format::Toml).expect("the device is valid");
        let mut array = Array::program(
            Hardware {
                device,
                target: &self.target,
            },
            &self.matrix,
            self.weight_bits,
            0,
        );
        array.calibrate(&self.inputs, self.input_bits, 1);
        array
    }

    fn results(&self, array: &Array) -> Vec<i64> {
        let mut results = vec![0; self.inputs.len() * self.matrix.columns];
        for ((inputs, results), key) in self
            .inputs
            .iter()
            .zip(results.chunks_mut(self.matrix.columns))
            .zip(2..)
        {
            array.multiply(
                inputs,
                self.input_bits,
                key,
                &mut Scratch::default(),
                results,
            );
        }
        results
    }

    /// The mean and the standard deviation.
    fn errors(&self, array: &Array) -> [f64; 2] {
        let errors = Vec::from_iter(
            self.results(array)
                .into_iter()
                .zip(self.exact())
                .map(|(a, b)| (a - b) as f64),
        );
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        [
            mean,
            (errors.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / errors.len() as f64).sqrt(),
        ]
    }
}

#[test]
fn without_noise_the_results_are_crosssims_for_each_mapping_and_range() {
    let recorded = [
        (
            "offset",
            "max",
            6,
            4,
            "on_off_ratio = 9.7319",
            24655.0,
            [72679, -6908, 12642, 76281],
        ),
        (
            "offset",
            "granular",
            6,
            2,
            "",
            113571.0,
            [-673899, -755947, -839147, -813419],
        ),
        (
            "offset",
            "calibrated",
            5,
            2,
            "",
            6423.0,
            [46357, -46321, 10692, 73681],
        ),
        (
            "offset",
            "calibrated",
            6,
            4,
            "on_off_ratio = 9.7319",
            4256.0,
            [53494, -48575, 10455, 80676],
        ),
        (
            "differential",
            "max",
            7,
            2,
            "",
            17896.0,
            [41192, -45062, -22010, 75569],
        ),
        (
            "differential",
            "max",
            6,
            4,
            "on_off_ratio = 9.7319",
            47564.0,
            [65675, -52752, -20122, 98864],
        ),
        (
            "differential",
            "granular",
            6,
            2,
            "",
            1492.0,
            [49403, -42934, 5849, 80646],
        ),
        (
            "differential",
            "calibrated",
            5,
            2,
            "",
            1762.0,
            [49858, -44221, 5707, 83545],
        ),
        (
            "differential",
            "calibrated",
            6,
            4,
            "on_off_ratio = 9.7319",
            1968.0,
            [50655, -42305, 3150, 78736],
        ),
    ];
    for (mapping, range, bits, cell_bits, ratio, deviation, first) in recorded {
        let bench = Bench::new(cell_bits, 64, 64);
        let array = bench.array(&format!(
            "adc = {{ bits = {bits}, range = '{range}' }}\n[cell]\nmapping = '{mapping}'\n{ratio}"
        ));
        let (found, case) = (bench.results(&array), (mapping, range, bits));
        assert!(
            found
                .iter()
                .zip(first)
                .all(|(a, b): (_, i64)| (a - b).abs() <= 3),
            "{case:?}: {:?}",
            &found[..4]
        );
        assert!(
            (bench.errors(&array)[1] / deviation - 1.0).abs() < 1e-3,
            "{case:?}"
        );
    }
}

#[test]
fn with_noise_the_errors_mean_and_deviation_are_crosssims() {
    let recorded = [
        ("offset", "independent", "programming", 7820.0, 9181.0),
        ("offset", "independent", "read", 7816.0, 6938.0),
        ("offset", "proportional", "programming", 54.0, 5526.0),
        ("offset", "proportional", "read", 18.0, 4176.0),
        ("differential", "independent", "programming", 142.0, 9077.0),
        ("differential", "independent", "read", 50.0, 7074.0),
        ("differential", "proportional", "programming", -3.0, 1995.0),
        ("differential", "proportional", "read", -2.0, 1512.0),
    ];
    let bench = Bench::new(2, 4096, 16);
    for (mapping, noise, kind, mean, deviation) in recorded {
        let device =
            format!("[cell]\nmapping = '{mapping}'\nnoise = '{noise}'\n{kind}_sigma = 0.03");
        let found = bench.errors(&bench.array(&device));
        let is_near = |own: f64, its: f64| (own - its).abs() < 0.05 * deviation;
        assert!(
            is_near(found[0], mean) && is_near(found[1], deviation),
            "{device}: {found:?}"
        );
    }
}

#[test]
fn slicing_weights_and_inputs_in_any_way_loses_nothing() {
    for (cell_bits, drive_bits, weight_bits, input_bits) in [
        (1, 1, 8, 8),
        (2, 2, 8, 8),
        (3, 3, 7, 8),
        (8, 1, 4, 16),
        (8, 8, 8, 8),
        (4, 1, 5, 8),
    ] {
        let mut bench = Bench::new(cell_bits, 131, 5);
        bench.target.chip.core_config.matrix_config.dac_resolution = drive_bits;
        (bench.weight_bits, bench.input_bits) = (weight_bits, input_bits);
        bench
            .matrix
            .weights
            .iter_mut()
            .for_each(|it| *it /= 1 << (8 - weight_bits));
        bench.matrix.weights[3 * 131..4 * 131].fill(0);
        bench.inputs[0].fill(-1 << (input_bits - 1));
        for mapping in ["offset", "differential"] {
            let array = bench.array(&format!("cell.mapping = '{mapping}'\nadc.bits = 24"));
            assert_eq!(
                bench.results(&array),
                bench.exact(),
                "{mapping}, {cell_bits}-bit cells, {drive_bits}-bit drives"
            );
        }
    }
}

#[test]
fn read_noise_under_wider_drives_grows_with_their_squares() {
    let mut bench = Bench::new(8, 2048, 8);
    bench.target.chip.core_config.matrix_config.dac_resolution = 8;
    let squares = bench
        .inputs
        .iter()
        .flatten()
        .map(|&it| f64::from(it + 128).powi(2));
    let expected = 0.01 * 255.0 * (squares.sum::<f64>() / 8.0).sqrt();
    let found = bench.errors(&bench.array("cell.read_sigma = 0.01"))[1];
    assert!(
        (found / expected - 1.0).abs() < 0.03,
        "{found} for {expected}"
    );
}

#[test]
fn drift_shrinks_the_results_by_its_law_unless_it_is_made_up_for() {
    let bench = Bench::new(8, 256, 16);
    let drift = "cell.mapping = 'differential'\n[drift]\nnu = 0.05\nage_s = 1980\n";
    assert!(bench.errors(&bench.array(drift))[1] < 1.0);
    // What is driven is the input plus 128, and the digital side takes off all of that offset.
    let ones = bench.matrix.times(&[1; ROWS], 8);
    let found = bench.results(&bench.array(&format!("{drift}compensate = false")));
    let fall = 100_f64.powf(-0.05);
    for ((found, exact), offset) in found
        .into_iter()
        .zip(bench.exact())
        .zip(ones.iter().map(|it| 128 * it).cycle())
    {
        let expected = fall * (exact + offset) as f64 - offset as f64;
        assert!(
            (found as f64 - expected).abs() < 0.02 * (exact + offset).abs().max(1 << 18) as f64
        );
    }
    assert!(bench.errors(&bench.array(&format!("{drift}nu_sigma = 0.01")))[1] > 1000.0);
}

#[test]
fn stuck_cells_move_the_mean_by_their_share() {
    let bench = Bench::new(8, 4096, 8);
    let driven = bench
        .inputs
        .iter()
        .flatten()
        .map(|&it| f64::from(it + 128))
        .sum::<f64>()
        / 8.0;
    for (key, change) in [("stuck_off", -128.0), ("stuck_on", 127.0)] {
        let mean = bench.errors(&bench.array(&format!("cell.{key} = 0.02")))[0];
        assert!(
            (mean / (0.02 * change * driven) - 1.0).abs() < 0.05,
            "{key}: {mean}"
        );
    }
}

#[test]
fn calibrated_ranges_and_the_corrected_bias_each_lower_the_error() {
    let bench = Bench::new(8, 64, 128);
    let widest = bench.errors(&bench.array("adc = { bits = 7, range = 'max' }"))[1];
    assert!(bench.errors(&bench.array("adc.bits = 7"))[1] < 0.5 * widest);

    let mut array = bench.array("cell.programming_sigma = 0.02");
    let before = bench.errors(&array)[1];
    let spread = array.measure(&bench.inputs, 8, 0, |it| bench.matrix.times(it, 8), true);
    let after = bench.errors(&array)[1];
    assert!(after < 0.5 * before, "{after} after {before}");
    assert!(((spread.error / 64.0).sqrt() / after - 1.0).abs() < 0.02);
}
