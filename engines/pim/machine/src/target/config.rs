//! The settings of a pimsim-nn config. Fields are named after its keys and share its defaults,
//! but for `dac_count` and `adc_resolution`.
//!
//! Times are in ns, powers in mW, energies in pJ and sizes in bytes.

use serde::{Deserialize, Serialize};

/// The NoC id that global memory has unless the config says otherwise.
const MEMORY_SWITCH: i32 = -10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub chip_config: ChipConfig,
    pub sim_config: SimConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChipConfig {
    pub core_cnt: u32,
    pub global_memory_switch_id: i32,
    pub core_config: CoreConfig,
    pub global_memory_config: MemoryConfig,
    pub network_config: NetworkConfig,
}

impl Default for ChipConfig {
    fn default() -> Self {
        Self {
            core_cnt: 1,
            global_memory_switch_id: MEMORY_SWITCH,
            core_config: CoreConfig::default(),
            global_memory_config: MemoryConfig::default(),
            network_config: NetworkConfig::default(),
        }
    }
}

/// What every core is like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CoreConfig {
    pub period: f64,
    /// Instructions in flight.
    pub rob_size: u32,
    /// Elements in one step of the vector unit.
    pub vector_width: u32,
    /// The time of one step, which pimsim-nn takes as ns whatever the period.
    pub vector_latency_cycle: u32,
    pub global_memory_switch_id: i32,
    pub matrix_config: MatrixConfig,
    pub local_memory_config: MemoryConfig,
    #[serde(flatten)]
    pub power: CorePower,
}

impl Default for CoreConfig {
    fn default() -> Self {
        Self {
            period: 1.0,
            rob_size: 1,
            vector_width: 16,
            vector_latency_cycle: 8,
            global_memory_switch_id: MEMORY_SWITCH,
            matrix_config: MatrixConfig::default(),
            local_memory_config: MemoryConfig::default(),
            power: CorePower::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CorePower {
    pub controller_static_power: f64,
    pub controller_dynamic_power: f64,
    pub inst_fetch_static_power: f64,
    pub inst_fetch_dynamic_power: f64,
    pub inst_decode_static_power: f64,
    pub inst_decode_dynamic_power: f64,
    pub inst_decode_offset_static_power: f64,
    pub inst_decode_offset_dynamic_power: f64,
    pub reg_file_static_power: f64,
    pub reg_file_read_dynamic_power: f64,
    pub reg_file_write_dynamic_power: f64,
    pub scalar_static_power: f64,
    pub scalar_dynamic_power: f64,
    pub transfer_static_power: f64,
    pub transfer_dynamic_power: f64,
    pub vector_alu_static_power: f64,
    pub vector_alu_dynamic_energy: f64,
    pub vector_reg_static_power: f64,
    pub vector_reg_read_dynamic_energy: f64,
    pub vector_reg_write_dynamic_energy: f64,
}

/// A core's crossbars and their converters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MatrixConfig {
    /// Crossbars in each core.
    pub xbar_array_count: u32,
    /// Rows and columns of cells.
    pub xbar_size: [u32; 2],
    /// Bits in a cell.
    pub cell_precision: u32,
    pub period: f64,
    pub pipeline_mode: bool,
    pub xbar_latency: f64,
    pub dac_resolution: u32,
    /// A config that leaves it out has one for each row.
    pub dac_count: u32,
    /// Bits of each conversion. A config that leaves it out has converters that lose nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adc_resolution: Option<u32>,
    pub adc_count: u32,
    pub dac_latency_cycle: u32,
    pub sample_hold_latency_cycle: u32,
    pub adc_latency_cycle: u32,
    pub shift_adder_latency_cycle: u32,
    pub output_buffer_latency_cycle: u32,
    #[serde(flatten)]
    pub power: MatrixPower,
}

impl Default for MatrixConfig {
    fn default() -> Self {
        Self {
            xbar_array_count: 1,
            xbar_size: [128, 128],
            cell_precision: 2,
            period: 0.78125,
            pipeline_mode: true,
            xbar_latency: 30.0,
            dac_resolution: 1,
            dac_count: 128,
            adc_resolution: None,
            adc_count: 1,
            dac_latency_cycle: 1,
            sample_hold_latency_cycle: 1,
            adc_latency_cycle: 1,
            shift_adder_latency_cycle: 1,
            output_buffer_latency_cycle: 1,
            power: MatrixPower::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MatrixPower {
    pub xbar_read_power: f64,
    pub dac_static_power: f64,
    pub dac_dynamic_power: f64,
    pub sample_hold_static_power: f64,
    pub sample_hold_dynamic_power: f64,
    pub adc_static_power: f64,
    pub adc_dynamic_power: f64,
    pub shift_adder_static_power: f64,
    pub shift_adder_dynamic_power: f64,
    pub input_buffer_static_power: f64,
    pub input_buffer_dynamic_power: f64,
    pub output_buffer_static_power: f64,
    pub output_buffer_dynamic_power: f64,
}

/// A memory with one port, which moves `data_width` bytes a beat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryConfig {
    /// The capacity, if the config states one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_size: Option<u64>,
    pub data_width: u32,
    pub period: f64,
    pub read_latency_cycle: u32,
    pub write_latency_cycle: u32,
    pub read_dynamic_energy: f64,
    pub write_dynamic_energy: f64,
    pub static_power: f64,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self {
            memory_size: None,
            data_width: 16,
            period: 1.0,
            read_latency_cycle: 8,
            write_latency_cycle: 10,
            read_dynamic_energy: 0.0,
            write_dynamic_energy: 0.0,
            static_power: 1.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkConfig {
    pub bus_topology: String,
    /// Bytes in a flit.
    pub bus_width: u32,
    /// Rows and columns of cores. Only the NoC table affects timing.
    pub layout: [u32; 2],
    pub net_config_file_path: String,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        Self {
            bus_topology: "mesh".to_owned(),
            bus_width: 16,
            layout: [0, 0],
            net_config_file_path: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SimConfig {
    /// 0 repeats the program, and 1 runs one pass.
    pub sim_mode: u32,
    /// How long pimsim-nn repeats, in ms.
    pub sim_time: f64,
    pub latency_timeout_ms: f64,
    pub report_verbose_level: u32,
}

impl Default for SimConfig {
    fn default() -> Self {
        Self {
            sim_mode: 0,
            sim_time: 1.0,
            latency_timeout_ms: 60_000.0,
            report_verbose_level: 0,
        }
    }
}
