//! Small chips, and programs for them written as text such as `sldi rd=1 imm=8; lldi rd=1 len=4`.

use std::sync::Arc;

use kiln_pim_machine::bundle::{Bundle, Input, Interface, Matrix, Output, OutputSource, Region};
use kiln_pim_machine::listing::{DEFAULT_MAX_BYTES, Listing, ListingError};
use kiln_pim_machine::samples::Element;
use kiln_pim_machine::target::{Mesh, Target};
use serde_json::{Map, Value, json};

/// The bytes of the input region, and of the output region.
pub(crate) const REGION_BYTES: usize = 64;
pub(crate) const ROWS: usize = 5;
/// In each core's one group, of two crossbars.
pub(crate) const COLUMNS: usize = 6;

/// Sets the widths to 8, and points r2 at the input, r4 at the output and r6 at scratch space.
/// r0 is 0, which is where both local memory and the constants start.
const PREAMBLE: &str =
    "setbw ibiw=8 obiw=8; sldi rd=3 imm=64; sldi rd=5 imm=128; sldi rd=7 imm=256";
/// The index of the first instruction after the preamble.
pub(crate) const FIRST: usize = 4;

pub(crate) fn chip() -> Target {
    let matrix =
        json!({"xbar_array_count": 2, "xbar_size": [ROWS, COLUMNS / 2], "cell_precision": 8});
    let config = json!({"chip_config": {"core_cnt": 4, "core_config": {"matrix_config": matrix}}});
    Target::from_json(&config, Mesh::default()).unwrap().target
}

pub(crate) fn stream_json(text: &str) -> Value {
    let instruction = |line: &str| {
        let mut words = line.split_whitespace();
        let mut fields = Map::from_iter([("op".to_owned(), json!(words.next()?))]);
        for (key, value) in words.map(|word| word.split_once('=').unwrap()) {
            fields.insert(key.to_owned(), serde_json::from_str(value).unwrap());
        }
        Some(Value::Object(fields))
    };
    text.split(';').filter_map(instruction).collect()
}

pub(crate) fn program_json(cores: &[impl AsRef<str>], groups: &[u32]) -> Value {
    let mut program = json!({"config": {"core_cnt": cores.len()}});
    for (id, text) in cores.iter().enumerate() {
        program["config"]["array_group_map"][format!("core{id}")] = json!(groups);
        program[format!("core{id}")] = stream_json(text.as_ref());
    }
    program
}

pub(crate) fn read_listing(bytes: impl AsRef<[u8]>) -> Result<Listing, ListingError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Listing::read(file.path(), DEFAULT_MAX_BYTES)
}

pub(crate) fn listing(cores: &[impl AsRef<str>], groups: &[u32]) -> Listing {
    read_listing(program_json(cores, groups).to_string()).unwrap()
}

pub(crate) fn region(name: &str, address: u64) -> Region {
    Region {
        name: name.to_owned(),
        address,
        bits: 8,
        shape: vec![1, REGION_BYTES],
        strides: vec![REGION_BYTES, 1],
        scale_shape: vec![1, 1],
        scales: vec![0.1],
        offsets: vec![0.0],
    }
}

/// A bundle for [`chip`], with 1 KiB of each memory and the preamble before each core's text.
pub(crate) fn bundle(cores: &[&str]) -> Bundle {
    let texts = Vec::from_iter(cores.iter().map(|text| format!("{PREAMBLE}; {text}")));
    let matrix = Arc::new(Matrix {
        rows: ROWS,
        columns: COLUMNS,
        weights: (0..ROWS * COLUMNS)
            .map(|at| (at * 83 + 128) as i8)
            .collect(),
    });
    Bundle {
        program: listing(&texts, &[2]).program,
        matrices: vec![vec![matrix]; cores.len()],
        constants: vec![1; REGION_BYTES],
        inputs: vec![region("in", 64)],
        outputs: vec![region("out", 128)],
        interface: Interface {
            inputs: vec![Input {
                name: "in".into(),
                shape: vec![1, REGION_BYTES],
                element: Element::Float,
            }],
            prefix: None,
            outputs: vec![Output {
                name: "out".into(),
                shape: vec![1, REGION_BYTES],
                source: OutputSource::Region(0),
                steps: Vec::new(),
            }],
        },
        local_memory_bytes: 1024,
        global_memory_bytes: 1024,
    }
}
