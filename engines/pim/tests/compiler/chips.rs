//! Targets to compile for.

use kiln_pim::Target;
use kiln_pim_machine::target::Mesh;
use serde_json::json;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Chip {
    pub cores: usize,
    pub crossbars: usize,
    pub crossbar_size: [usize; 2],
    pub cell_bits: usize,
    pub rob_size: usize,
    pub memory: usize,
    /// The cycles that global memory takes for each beat.
    pub global_latency: usize,
}

/// Small enough that even tiny layers are cut into several parts.
pub(crate) const SMALL: Chip = Chip {
    cores: 6,
    crossbars: 48,
    crossbar_size: [16, 32],
    cell_bits: 8,
    rob_size: 1,
    memory: 1 << 16,
    global_latency: 1,
};

impl Chip {
    pub(crate) fn target(self) -> Target {
        let config = json!({"chip_config": {
            "core_cnt": self.cores,
            "core_config": {
                "rob_size": self.rob_size,
                "vector_latency_cycle": 4,
                "local_memory_config": {"memory_size": self.memory, "data_width": 64, "read_latency_cycle": 1, "write_latency_cycle": 1},
                "matrix_config": {
                    "xbar_array_count": self.crossbars,
                    "xbar_size": self.crossbar_size,
                    "cell_precision": self.cell_bits,
                    "dac_count": self.crossbar_size[0],
                    "adc_latency_cycle": 4,
                },
            },
            "global_memory_config": {"read_latency_cycle": self.global_latency, "write_latency_cycle": self.global_latency},
        }});
        Target::from_json(&config, Mesh::default())
            .expect("the config is valid")
            .target
    }
}
