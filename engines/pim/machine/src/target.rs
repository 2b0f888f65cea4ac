//! The chip that a program is compiled for: a pimsim-nn config and its NoC file.

mod check;
mod config;
mod file;
mod noc;
mod power;
mod spelling;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use config::Config;
pub use config::{
    ChipConfig, CoreConfig, CorePower, MatrixConfig, MatrixPower, MemoryConfig, NetworkConfig,
    SimConfig,
};
use file::read;
pub use file::{Remark, TargetError, TargetFile};
pub use noc::{Endpoint, Link, Mesh, Noc};

/// The most cores that a config may name.
pub(crate) const MAX_CORES: u32 = 65_536;
/// The names that [`Target::builtin`] knows.
pub const BUILTIN_NAMES: &[&str] = &["mesh64"];
/// The names of the two files that [`Target::write`] makes.
pub const CONFIG_FILE: &str = "chip.json";
pub const NOC_FILE: &str = "noc.json";

const DEFAULT_LOCAL_MEMORY_BYTES: u64 = 1 << 20;
/// Finding the line of each reads the file again.
const MAX_WARNINGS: usize = 50;
const OR_MESH: &str = "or give `kiln pipeline` or `kiln simulate` --mesh for a generated mesh";
const NOC_PATH_KEY: &str = "chip_config.network_config.net_config_file_path";

/// A chip. Its timing rules are in [`crate::timing`].
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub chip: ChipConfig,
    pub simulation: SimConfig,
    pub noc: Noc,
}

/// A target, and the sentences to show about keys that look wrong.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub target: Target,
    pub warnings: Vec<String>,
}

/// A finite number, with or without quotes.
fn number_in(given: &Value) -> Option<f64> {
    let quoted = || {
        given
            .as_str()?
            .trim()
            .parse::<serde_json::Number>()
            .ok()?
            .as_f64()
    };
    given.as_f64().or_else(quoted)
}

impl Target {
    /// Reads a config, and the NoC file that it names.
    pub fn load(config_path: &Path) -> Result<Loaded, TargetError> {
        Self::load_files(config_path, &Self::noc_path(config_path)?)
    }

    /// Reads a config, whose NoC file is not needed, and returns it with its JSON.
    pub fn load_with_mesh(config_path: &Path) -> Result<(Loaded, Value), TargetError> {
        let (name, bytes) = (&config_path.to_string_lossy(), &read(config_path)?);
        let file = TargetFile { name, bytes };
        let json = file.json()?;
        let (config, warnings) = parse_config(file, &json)?;
        Ok((
            Loaded {
                target: Self::with_mesh(config, Mesh::default()),
                warnings,
            },
            json,
        ))
    }

    /// Reads a config and the given NoC file, whichever file the config names.
    pub fn load_files(config_path: &Path, noc_path: &Path) -> Result<Loaded, TargetError> {
        let (config, noc) = (read(config_path)?, read(noc_path)?);
        Self::parse(
            TargetFile {
                name: &config_path.to_string_lossy(),
                bytes: &config,
            },
            TargetFile {
                name: &noc_path.to_string_lossy(),
                bytes: &noc,
            },
        )
    }

    /// Checks a config, and finds the NoC file that it names.
    pub fn noc_path(config_path: &Path) -> Result<PathBuf, TargetError> {
        let name = &config_path.to_string_lossy();
        let bytes = &read(config_path)?;
        let config = TargetFile { name, bytes };
        let relative = Self::noc_file_name(config)?;
        let path = config_path.parent().unwrap_or(Path::new("")).join(relative);
        if path.is_file() {
            return Ok(path);
        }
        let advice = format!(
            "names the NoC file {}, which does not exist; give its path from the config's folder, {OR_MESH}",
            path.display()
        );
        Err(config.locate(Remark::new(NOC_PATH_KEY, advice)))
    }

    /// Checks a config, and returns the path of its NoC file as it is written there.
    fn noc_file_name(config: TargetFile) -> Result<String, TargetError> {
        let (parsed, _) = parse_config(config, &config.json()?)?;
        let path = parsed.chip_config.network_config.net_config_file_path;
        if path.is_empty() {
            let advice = format!(
                "is missing; name the NoC file, by its path from the config's folder, {OR_MESH}"
            );
            return Err(config.locate(Remark::new(NOC_PATH_KEY, advice)));
        }
        Ok(path)
    }

    /// Parses the two files' contents, and opens nothing.
    pub fn parse(config: TargetFile, noc: TargetFile) -> Result<Loaded, TargetError> {
        Self::with_table(parse_config(config, &config.json()?)?, noc)
    }

    /// A config with the NoC file at `noc_path`.
    pub fn from_json_with_table(config: &Value, noc_path: &Path) -> Result<Loaded, TargetError> {
        let noc = TargetFile {
            name: &noc_path.to_string_lossy(),
            bytes: &read(noc_path)?,
        };
        Self::with_table(parse_config(TargetFile::named("the target"), config)?, noc)
    }

    fn with_table(
        (config, warnings): (Config, Vec<String>),
        noc: TargetFile,
    ) -> Result<Loaded, TargetError> {
        let table =
            Noc::parse(&noc.json()?, &config.chip_config).map_err(|remark| noc.locate(remark))?;
        let target = Self::new(config, table);
        Ok(Loaded { target, warnings })
    }

    /// A config with a generated mesh for its NoC.
    ///
    /// The mesh follows the config's `layout` if that has one place for each core, and is
    /// otherwise as square as it can be.
    pub fn from_json(config: &Value, mesh: Mesh) -> Result<Loaded, TargetError> {
        let (config, warnings) = parse_config(TargetFile::named("the target"), config)?;
        let target = Self::with_mesh(config, mesh);
        Ok(Loaded { target, warnings })
    }

    /// One of [`BUILTIN_NAMES`]. `mesh64` has 8 x 8 cores of 64 crossbars, each of 128 x 128
    /// 8-bit cells.
    pub fn builtin(name: &str) -> Option<Self> {
        (name == "mesh64").then(|| Self::with_mesh(mesh64(), Mesh::default()))
    }

    /// Applies a config's rules to a target whose fields were set in code.
    pub fn check(&self) -> Result<(), TargetError> {
        parse_config(TargetFile::named("the target"), &self.config_json()).map(drop)
    }

    fn new(config: Config, noc: Noc) -> Self {
        Self {
            chip: config.chip_config,
            simulation: config.sim_config,
            noc,
        }
    }

    fn with_mesh(config: Config, mesh: Mesh) -> Self {
        let [_, columns] = layout(&config.chip_config);
        let noc = Noc::mesh(config.chip_config.core_cnt, columns, mesh);
        Self::new(config, noc)
    }

    /// The config with every key spelled out, naming [`NOC_FILE`].
    pub fn config_json(&self) -> Value {
        let mut chip_config = self.chip.clone();
        chip_config.network_config.layout = self.layout();
        NOC_FILE.clone_into(&mut chip_config.network_config.net_config_file_path);
        let sim_config = self.simulation.clone();
        json!(Config {
            chip_config,
            sim_config
        })
    }

    /// A config that has every key, also those that are absent by default.
    pub fn config_schema() -> Value {
        check::schema()
    }

    pub fn write_noc(&self, mut out: impl Write) -> io::Result<()> {
        (self.noc).write_json(self.chip.global_memory_switch_id, &mut out)?;
        out.flush()
    }

    /// Writes the two files that pimsim-nn reads into `dir`, and returns the config's path.
    pub fn write(&self, dir: &Path) -> io::Result<PathBuf> {
        let config = dir.join(CONFIG_FILE);
        self.write_noc(BufWriter::new(File::create(dir.join(NOC_FILE))?))?;
        fs::write(&config, format!("{:#}\n", self.config_json()))?;
        Ok(config)
    }

    pub fn cores(&self) -> usize {
        self.chip.core_cnt as usize
    }

    /// Rows and columns of a grid that holds every core.
    pub fn layout(&self) -> [u32; 2] {
        layout(&self.chip)
    }

    pub fn matrix(&self) -> &MatrixConfig {
        &self.chip.core_config.matrix_config
    }

    pub fn crossbars_per_core(&self) -> usize {
        self.chip.core_config.matrix_config.xbar_array_count as usize
    }

    pub fn rob_size(&self) -> usize {
        self.chip.core_config.rob_size as usize
    }

    /// Each core's memory: 1 MiB when the config is silent.
    pub fn local_memory_bytes(&self) -> u64 {
        let stated = self.chip.core_config.local_memory_config.memory_size;
        stated.unwrap_or(DEFAULT_LOCAL_MEMORY_BYTES)
    }

    /// `None` when the config sets no bound.
    pub fn global_memory_bytes(&self) -> Option<u64> {
        self.chip.global_memory_config.memory_size
    }
}

fn parse_config(file: TargetFile, json: &Value) -> Result<(Config, Vec<String>), TargetError> {
    let (config, warnings) = check::parse(json).map_err(|remark| file.locate(remark))?;
    let warnings = warnings
        .into_iter()
        .take(MAX_WARNINGS)
        .map(|remark| file.locate(remark).to_string());
    Ok((config, warnings.collect()))
}

fn layout(chip: &ChipConfig) -> [u32; 2] {
    let [rows, columns] = chip.network_config.layout;
    if rows.checked_mul(columns) == Some(chip.core_cnt) {
        return [rows, columns];
    }
    let rows = chip.core_cnt.isqrt().max(1);
    [rows, chip.core_cnt.div_ceil(rows)]
}

/// The power figures are those of `examples/sweep/chip.json`. `docs/sweeps.md` gives their source.
fn mesh64() -> Config {
    let memory = |data_width| MemoryConfig {
        data_width,
        read_latency_cycle: 1,
        write_latency_cycle: 1,
        read_dynamic_energy: 17.2,
        write_dynamic_energy: 17.2,
        static_power: 0.46,
        ..MemoryConfig::default()
    };
    let mut config = Config::default();
    config.sim_config.sim_time = 100.0;
    let chip = &mut config.chip_config;
    chip.core_cnt = 64;
    chip.global_memory_config = memory(16);
    chip.network_config.bus_width = 8;
    chip.network_config.layout = [8, 8];
    chip.core_config.vector_latency_cycle = 4;
    chip.core_config.power.vector_alu_dynamic_energy = 27.3;
    chip.core_config.power.vector_alu_static_power = 3.07;
    chip.core_config.local_memory_config = memory(64);
    chip.core_config.matrix_config = MatrixConfig {
        xbar_array_count: 64,
        cell_precision: 8,
        period: 1.0,
        adc_resolution: Some(8),
        adc_count: 2,
        adc_latency_cycle: 10,
        power: MatrixPower {
            xbar_read_power: 0.3,
            dac_dynamic_power: 0.003_506_25,
            sample_hold_dynamic_power: 0.000_008_73,
            adc_dynamic_power: 1.8,
            shift_adder_dynamic_power: 0.045,
            output_buffer_dynamic_power: 0.16,
            ..MatrixPower::default()
        },
        ..MatrixConfig::default()
    };
    config
}
