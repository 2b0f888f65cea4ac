//! What a sweep can vary: any number of the target or the device, and some of the compiler's options.

use std::fmt;

use bytesize::ByteSize;
use kiln_config_reader::{nearest, whole};
use kiln_pim_device::Device;
use kiln_pim_machine::target::Target;
use serde_json::{Value, json};

pub(crate) const MATRIX: &str = "/chip_config/core_config/matrix_config";
const ADC_BITS: &str = "/adc/bits";
/// Numbers that say nothing of what a chip can do.
const NO_AXES: [&str; 3] = ["sim_config", "global_memory_switch_id", "programming_curve"];

/// What a point's search makes as small as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    Throughput,
    Latency,
    Energy,
}

impl Objective {
    pub fn name(self) -> &'static str {
        match self {
            Self::Throughput => "throughput",
            Self::Latency => "latency",
            Self::Energy => "energy",
        }
    }
}

/// One value on an axis.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    /// A JSON pointer into the config or the device, and the number there.
    Target(String, Value),
    Device(String, Value),
    /// Rows and columns of cells.
    CrossbarSize([u32; 2]),
    /// None leaves it to the compiler, for this and the next.
    Stages(Option<u32>),
    WeightBits(Option<u32>),
    Objective(Objective),
}

impl Setting {
    /// Whether it changes the chip, and not only the program.
    pub(crate) fn is_hardware(&self) -> bool {
        matches!(
            self,
            Self::Target(..) | Self::Device(..) | Self::CrossbarSize(_)
        )
    }

    pub(crate) fn pointer(&self) -> Option<&str> {
        match self {
            Self::Target(pointer, _) | Self::Device(pointer, _) => Some(pointer),
            _ => None,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Target(pointer, bytes) if pointer.ends_with("memory_size") => {
                ByteSize(bytes.as_u64().unwrap_or(0)).fmt(f)
            }
            Self::Target(_, number) | Self::Device(_, number) => {
                number.as_f64().unwrap_or_default().fmt(f)
            }
            Self::CrossbarSize([rows, columns]) => write!(f, "{rows} x {columns}"),
            Self::Stages(None) | Self::WeightBits(None) => f.write_str("auto"),
            Self::Stages(Some(count)) | Self::WeightBits(Some(count)) => count.fmt(f),
            Self::Objective(objective) => f.write_str(objective.name()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Axis {
    /// As the sweep's file has it.
    pub name: String,
    pub values: Vec<Setting>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AxisError {
    #[error("`{key}` is no number of the target or the device{}", nearest.as_ref().map_or(String::new(), |it| format!("; the nearest is `{it}`")))]
    Unknown {
        key: String,
        nearest: Option<String>,
    },
    #[error("`{key}` could mean several keys; write one of {choices}")]
    Ambiguous { key: String, choices: String },
    #[error("`{0}` takes whole numbers")]
    Fraction(String),
    #[error("`{0}` and `{1}` vary the same thing; leave out one of them")]
    Twice(String, String),
    #[error("{0}")]
    Unmeasured(String),
}

impl Axis {
    /// `key` is a path with dots, or as much of its end as no other path has. The device's paths
    /// start with `device`.
    pub fn of_key(name: &str, key: &str, values: &[f64]) -> Result<Self, AxisError> {
        let mut known = Vec::new();
        numbers("", &Target::config_schema(), &mut known);
        numbers("/device", &json!(Device::default()), &mut known);
        let dotted = |path: &str| path[1..].replace('/', ".");
        let wanted = format!("/{}", key.trim().replace('.', "/"));
        let found = Vec::from_iter(known.iter().filter(|(path, _)| path.ends_with(&wanted)));
        let (path, is_whole) = match found[..] {
            [only] => only,
            [] => {
                let ending = |path: &str| {
                    path.rmatch_indices('/')
                        .nth(wanted.matches('/').count() - 1)
                        .map(|(at, _)| dotted(&path[at..]))
                };
                let endings = Vec::from_iter(known.iter().filter_map(|(path, _)| ending(path)));
                let nearest = nearest(key, endings.iter().map(String::as_str)).map(str::to_owned);
                return Err(AxisError::Unknown {
                    key: key.into(),
                    nearest,
                });
            }
            _ => {
                let choices = Vec::from_iter(found.iter().map(|(path, _)| dotted(path))).join(", ");
                return Err(AxisError::Ambiguous {
                    key: key.into(),
                    choices,
                });
            }
        };
        // The device's key brings the rule by which an ADC's time and energy follow its bits.
        let in_device = path
            .strip_prefix("/device")
            .or(path.ends_with("adc_resolution").then_some(ADC_BITS));
        let setting = |&value: &f64| {
            let number = match *is_whole || in_device == Some(ADC_BITS) {
                true => json!(whole(value).ok_or_else(|| AxisError::Fraction(name.into()))?),
                false => json!(value),
            };
            Ok(match in_device {
                Some(pointer) => Setting::Device(pointer.into(), number),
                None => Setting::Target(path.clone(), number),
            })
        };
        Ok(Self {
            name: name.into(),
            values: values.iter().map(setting).collect::<Result<_, _>>()?,
        })
    }
}

/// Lists the path of each number, and whether it is a whole one.
fn numbers(path: &str, value: &Value, found: &mut Vec<(String, bool)>) {
    match value {
        Value::Object(keys) => {
            for (key, value) in keys
                .iter()
                .filter(|(key, _)| !NO_AXES.contains(&key.as_str()))
            {
                numbers(&format!("{path}/{key}"), value, found);
            }
        }
        Value::Number(number) => found.push((path.into(), !number.is_f64())),
        Value::Null if !path.ends_with("range") => found.push((path.into(), false)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_by_the_end_of_its_path_or_refused_with_the_reason() {
        let first = |key, value| {
            Axis::of_key(key, key, &[value])
                .map(|it| it.values[0].clone())
                .map_err(|it| it.to_string())
        };
        let width = Setting::Target(
            "/chip_config/global_memory_config/data_width".into(),
            json!(32),
        );
        assert_eq!(first("global_memory_config.data_width", 32.0), Ok(width));
        assert_eq!(
            first("read_sigma", 0.5),
            Ok(Setting::Device("/cell/read_sigma".into(), json!(0.5)))
        );
        assert_eq!(first("adc_resolution", 6.0), first("device.adc.bits", 6.0));
        assert!(
            first("data_width", 1.0)
                .unwrap_err()
                .contains("local_memory_config.data_width, chip_config.global")
        );
        assert!(
            first("adc.bitz", 1.0)
                .unwrap_err()
                .ends_with("the nearest is `adc.bits`")
        );
        assert_eq!(
            first("bus_width", 1.5),
            Err("`bus_width` takes whole numbers".into())
        );
    }
}
