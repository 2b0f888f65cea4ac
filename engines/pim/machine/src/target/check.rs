//! Checks a config key by key, so that every complaint names its key.
//!
//! The default config, written as JSON, serves as the schema: it has every key, with its type.

use serde_json::{Map, Value, json};

use super::config::Config;
use super::{MAX_CORES, Remark, number_in, spelling};

/// Keys for which zero describes no chip.
const POSITIVE: &[&str] = &[
    "adc_count",
    "adc_resolution",
    "bus_width",
    "cell_precision",
    "core_cnt",
    "dac_count",
    "dac_resolution",
    "data_width",
    "latency_timeout_ms",
    "memory_size",
    "period",
    "rob_size",
    "sim_time",
    "vector_width",
    "xbar_array_count",
    "xbar_size",
];

const MATRIX: &str = "chip_config.core_config.matrix_config";

pub(super) fn schema() -> Value {
    let mut schema = Config::default();
    schema.chip_config.global_memory_config.memory_size = Some(1 << 20);
    let core = &mut schema.chip_config.core_config;
    core.local_memory_config.memory_size = Some(1 << 20);
    core.matrix_config.adc_resolution = Some(8);
    json!(schema)
}

/// Parses `config`, and returns it with its warnings.
pub(super) fn parse(config: &Value) -> Result<(Config, Vec<Remark>), Remark> {
    let mut checker = Checker {
        schema: &schema(),
        warnings: Vec::new(),
    };
    let clean = checker.value("", config, checker.schema)?;
    if clean.get("chip_config").is_none() {
        let advice = "is missing, so this is not a pimsim-nn config; describe the chip under it";
        return Err(Remark::new("chip_config", advice));
    }
    let states_dacs = clean["chip_config"]["core_config"]["matrix_config"]["dac_count"].is_number();
    let mut config: Config =
        serde_json::from_value(clean).map_err(|error| Remark::new("", error.to_string()))?;
    let matrix = &mut config.chip_config.core_config.matrix_config;
    if !states_dacs {
        matrix.dac_count = matrix.xbar_size[0];
    }
    check_relations(&config)?;
    checker.warnings.extend(check_converters(&config)?);
    Ok((config, checker.warnings))
}

struct Checker<'a> {
    schema: &'a Value,
    warnings: Vec<Remark>,
}

impl Checker<'_> {
    /// `given` in the form that serde expects.
    fn value(&mut self, path: &str, given: &Value, default: &Value) -> Result<Value, Remark> {
        let wrong = |expected: &str| Err(Remark::expected(path, given, expected));
        match (default, given) {
            (Value::Object(known), Value::Object(given)) => self.object(path, given, known),
            (Value::Object(_), _) => wrong("an object, in braces"),
            (Value::Array(_), Value::Array(pair)) if pair.len() == 2 => {
                let items = pair.iter().enumerate();
                items
                    .map(|(index, item)| number(&format!("{path}[{index}]"), item, true))
                    .collect()
            }
            (Value::Array(_), _) => wrong("a pair of whole numbers, [rows, columns]"),
            (Value::Number(default), _) => number(path, given, !default.is_f64()),
            (Value::String(_), Value::String(name)) if path.ends_with("bus_topology") => {
                Ok(name.to_lowercase().into())
            }
            (Value::Bool(_), Value::Bool(_)) | (Value::String(_), Value::String(_)) => {
                Ok(given.clone())
            }
            (Value::Bool(_), _) => match given
                .as_str()
                .map(|text| text.to_lowercase().parse::<bool>())
            {
                Some(Ok(flag)) => Ok(flag.into()),
                _ => wrong("true or false"),
            },
            _ => wrong("a string, in quotes"),
        }
    }

    fn object(
        &mut self,
        path: &str,
        given: &Map<String, Value>,
        known: &Map<String, Value>,
    ) -> Result<Value, Remark> {
        let mut clean = Map::new();
        for (key, value) in given {
            let path = join(path, key);
            if let Some(default) = known.get(key) {
                clean.insert(key.clone(), self.value(&path, value, default)?);
                continue;
            }
            if let Some(meant) = self.meant_by(key, known) {
                return Err(Remark::new(&path, spelling::advice(&meant)));
            }
            if !spelling::is_note(key) {
                let advice = "is no setting that pimsim-nn reads, and has no effect";
                self.warnings.push(Remark::new(&path, advice));
            }
        }
        Ok(Value::Object(clean))
    }

    /// The known key that an unknown one stands for, among its `neighbours` or by its path.
    fn meant_by(&self, key: &str, neighbours: &Map<String, Value>) -> Option<String> {
        let all = spelling::paths(self.schema);
        let path_of = |name: &str| Some(all.iter().find(|(known, _)| *known == name)?.1.clone());
        let nearby = || spelling::closest_key(key, neighbours.keys().map(String::as_str));
        let elsewhere = || {
            path_of(spelling::closest_key(
                key,
                all.iter().map(|(name, _)| *name),
            )?)
        };
        // A key that is spelled right but sits in the wrong object is best shown its place.
        path_of(key)
            .or_else(|| nearby().map(str::to_owned))
            .or_else(elsewhere)
    }
}

fn join(path: &str, key: &str) -> String {
    match path {
        "" => key.to_owned(),
        _ => format!("{path}.{key}"),
    }
}

fn number(path: &str, given: &Value, whole: bool) -> Result<Value, Remark> {
    let key = path.rsplit(['.']).next().unwrap_or(path);
    let key = key.split('[').next().unwrap_or(key);
    let kind = if whole { "a whole number" } else { "a number" };
    let wrong = |expected: String| Err(Remark::expected(path, given, &expected));

    let Some(value) = number_in(given) else {
        return wrong(kind.to_owned());
    };
    // pimsim-nn holds counts in an `int`, and capacities in a `long long`.
    let largest = match key {
        "memory_size" => 2_f64.powi(53),
        "core_cnt" => f64::from(MAX_CORES),
        "adc_resolution" => 32.0,
        _ => f64::from(i32::MAX),
    };
    if POSITIVE.contains(&key) && value <= 0.0 {
        wrong(format!("{kind} above 0"))
    } else if key == "period" && value < 0.001 {
        wrong("0.001 or more, since time is counted in picoseconds".to_owned())
    } else if value < 0.0 && key != "global_memory_switch_id" {
        wrong(format!("{kind} that is 0 or more"))
    } else if value.abs() > largest {
        wrong(format!("{kind} up to {largest}"))
    } else if !whole {
        Ok(json!(value))
    } else if let Some(value) = kiln_config_reader::whole(value) {
        Ok(json!(value))
    } else {
        wrong(kind.to_owned())
    }
}

/// The rules that span several keys.
fn check_relations(config: &Config) -> Result<(), Remark> {
    let chip = &config.chip_config;
    let matrix = &chip.core_config.matrix_config;
    let memory = chip.global_memory_switch_id;
    let mode = config.sim_config.sim_mode;
    let refuse =
        |key: &str, given: Value, expected: &str| Err(Remark::expected(key, &given, expected));
    if mode > 1 {
        return refuse(
            "sim_config.sim_mode",
            json!(mode),
            "0 (repeat) or 1 (one pass)",
        );
    }
    if u32::try_from(memory).is_ok_and(|id| id < chip.core_cnt) {
        let key = "chip_config.global_memory_switch_id";
        return refuse(key, json!(memory), "an id that no core has, such as -10");
    }
    if chip.core_config.global_memory_switch_id != memory {
        return refuse(
            "chip_config.core_config.global_memory_switch_id",
            json!(chip.core_config.global_memory_switch_id),
            &format!("{memory}, like the chip's"),
        );
    }
    if u64::from(matrix.xbar_size[1]) * u64::from(matrix.cell_precision) < 8 {
        let needed = 8_u32.div_ceil(matrix.cell_precision);
        return refuse(
            &format!("{MATRIX}.xbar_size[1]"),
            json!(matrix.xbar_size[1]),
            &format!("at least {needed}, to hold one 8-bit weight"),
        );
    }
    Ok(())
}

/// pimsim-nn shares the work out among the converters by a division that rounds down. With more
/// converters than work it would count none at all, and with a remainder it leaves that out.
fn check_converters(config: &Config) -> Result<Vec<Remark>, Remark> {
    let matrix = &config.chip_config.core_config.matrix_config;
    let [rows, columns] = matrix.xbar_size;
    let mut warnings = Vec::new();
    for (key, value, most, what) in [
        ("dac_count", matrix.dac_count, rows, "crossbar rows"),
        ("adc_count", matrix.adc_count, columns, "crossbar columns"),
        ("dac_resolution", matrix.dac_resolution, 8, "input bits"),
    ] {
        let key = format!("{MATRIX}.{key}");
        if value > most {
            let advice = format!("is {value}, more than the {most} {what}; make it {most} or less");
            return Err(Remark::new(&key, advice));
        }
        if !most.is_multiple_of(value) {
            let advice = format!(
                "is {value}, so pimsim-nn times only {} of the {most} {what}; make it a divisor of {most}",
                most - most % value
            );
            warnings.push(Remark::new(&key, advice));
        }
    }
    Ok(warnings)
}
