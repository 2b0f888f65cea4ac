//! Reading and checking a device file, and the devices that are built in.

use std::path::Path;

use kiln_config_reader::{Format, line_of_key};
use serde_json::{Value, json};

use crate::settings::Device;

pub const BUILTIN_DEVICES: &[&str] = &["ideal", "pcm", "rram", "sram"];

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_CURVE_TERMS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct DeviceError {
    name: String,
    problem: String,
}

/// A key, and what is wrong with its value.
type Fault = (String, String);

impl Device {
    /// One of [`BUILTIN_DEVICES`].
    pub fn builtin(name: &str) -> Option<Self> {
        let text = match name {
            "ideal" => "adc.lossless = true",
            "pcm" => include_str!("../devices/pcm.toml"),
            "rram" => include_str!("../devices/rram.toml"),
            "sram" => include_str!("../devices/sram.toml"),
            _ => return None,
        };
        Self::parse(name, text, Format::Toml).ok()
    }

    /// Reads TOML, or the YAML or JSON that the file's extension names.
    pub fn load(path: &Path) -> Result<Self, DeviceError> {
        let name = path.to_string_lossy();
        let refuse = |problem: String| DeviceError {
            name: name.to_string(),
            problem,
        };
        if path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
            return Err(refuse("a device file has at most 1 MiB".into()));
        }
        let bytes = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
        let text = kiln_config_reader::decode(&bytes)
            .ok_or_else(|| refuse("this is not text; save it as UTF-8".into()))?;
        Self::parse(&name, &text, Format::of(path).unwrap_or(Format::Toml))
    }

    /// `name` is for messages.
    pub fn parse(name: &str, text: &str, format: Format) -> Result<Self, DeviceError> {
        let refuse = |problem: String| DeviceError {
            name: name.to_owned(),
            problem,
        };
        let unreadable = |error: kiln_config_reader::Error| refuse(error.to_string());
        let located = |(key, advice): Fault| {
            let line = line_of_key(text, format, &key).map(|line| format!("line {line}: "));
            refuse(format!("{}`{key}` {advice}", line.unwrap_or_default()))
        };
        let mut device: Self = kiln_config_reader::parse(text, format).map_err(unreadable)?;
        let given = kiln_config_reader::untyped(text, format).map_err(unreadable)?;
        if given == json!({}) {
            return Err(refuse("the file has no keys".into()));
        }
        if given.get("base").is_some() {
            let base = device.base.unwrap_or_default();
            let unknown = || {
                (
                    "base".into(),
                    format!(
                        "is not built in; choose from {}",
                        BUILTIN_DEVICES.join(", ")
                    ),
                )
            };
            let base = Self::builtin(&base.trim().to_lowercase()).ok_or_else(unknown);
            let mut keys = json!(base.map_err(located)?);
            overlay(&mut keys, given);
            device = Self {
                base: None,
                ..kiln_config_reader::typed(keys).map_err(unreadable)?
            };
        }
        device
            .find_fault()
            .map_or(Ok(device), |fault| Err(located(fault)))
    }

    /// Applies a file's rules to a device whose fields were set in code.
    pub fn check(&self) -> Result<(), DeviceError> {
        self.find_fault().map_or(Ok(()), |(key, advice)| {
            Err(DeviceError {
                name: "the device".into(),
                problem: format!("`{key}` {advice}"),
            })
        })
    }

    fn find_fault(&self) -> Option<Fault> {
        let Self {
            cell, drift, adc, ..
        } = self;
        let is_share = |value: f64| (0.0..=1.0).contains(&value);
        let is_size = |value: f64| (0.0..1e15).contains(&value);
        let share = "must be a fraction from 0 to 1; 0.01 is 1%";
        let curve = &cell.programming_curve;
        let drifts = drift.nu > 0.0 || drift.nu_sigma > 0.0;
        let rules = [
            (
                "cell.on_off_ratio",
                cell.on_off_ratio.is_none_or(|it| it > 1.0),
                "must be above 1; leave it out for an infinite one",
            ),
            (
                "cell.programming_sigma",
                is_share(cell.programming_sigma),
                share,
            ),
            (
                "cell.programming_curve",
                curve.len() <= MAX_CURVE_TERMS && curve.iter().all(|it| it.abs() <= 10.0),
                "has at most 8 terms, each from -10 to 10",
            ),
            ("cell.read_sigma", is_share(cell.read_sigma), share),
            ("cell.stuck_off", is_share(cell.stuck_off), share),
            ("cell.stuck_on", is_share(cell.stuck_on), share),
            (
                "cell.stuck_on",
                cell.stuck_on + cell.stuck_off <= 1.0,
                "and `stuck_off` add up to more than all cells",
            ),
            (
                "drift.age_s",
                drift.age_s.is_none_or(is_size),
                "must be a number of seconds, from 0 up",
            ),
            (
                "drift.t0_s",
                is_size(drift.t0_s) && drift.t0_s >= 1e-9,
                "must be a number of seconds above 0",
            ),
            ("drift.nu", is_share(drift.nu), "must be from 0 to 1"),
            (
                "drift.nu_sigma",
                is_share(drift.nu_sigma),
                "must be from 0 to 1",
            ),
            (
                "drift.age_s",
                !drifts || drift.age_s.is_some(),
                "is missing; give the seconds since the cells were written",
            ),
            (
                "drift.age_s",
                drifts || drift.age_s.is_none(),
                "has no effect on cells that do not drift; give `nu` too",
            ),
            (
                "adc.bits",
                adc.bits.is_none_or(|bits| (1..=32).contains(&bits)),
                "must be from 1 to 32",
            ),
            (
                "adc.range",
                !adc.lossless || adc.range.is_none(),
                "has no effect on lossless converters; leave out one of the two",
            ),
        ];
        let broken = rules.into_iter().find(|(_, holds, _)| !holds);
        let areas = json!(self.area);
        let mut areas = areas.as_object().into_iter().flatten();
        broken
            .map(|(key, _, advice)| (key.to_owned(), advice.to_owned()))
            .or_else(|| {
                let (key, _) = areas.find(|(_, size)| !size.as_f64().is_some_and(is_size))?;
                Some((format!("area.{key}"), "must be 0 or more".to_owned()))
            })
    }
}

fn overlay(base: &mut Value, changes: Value) {
    match changes {
        Value::Object(keys) => keys
            .into_iter()
            .for_each(|(key, value)| overlay(&mut base[key], value)),
        Value::Null => {}
        value => *base = value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Mapping;

    fn parse(text: &str) -> Result<Device, String> {
        Device::parse("d.toml", text, Format::Toml).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_changes_only_its_own_keys_of_its_base() {
        assert!(
            BUILTIN_DEVICES
                .iter()
                .all(|name| Device::builtin(name).is_some())
        );
        let mut expected = Device::builtin("pcm").unwrap();
        assert_eq!(expected.cell.mapping, Mapping::Differential);
        expected.drift.age_s = Some(5.0);
        assert_eq!(parse("base = 'PCM'\n[drift]\nage_s = 5"), Ok(expected));
        assert_eq!(parse("seed = 1"), Ok(Device::default()));
        assert!(Device::parse("d.yaml", "base:\nseed: 2", Format::Yaml).is_err());
    }

    #[test]
    fn a_fault_names_its_line_and_key() {
        for (text, start) in [
            (
                "[cell]\nprogramming_sigma = 5",
                "d.toml: line 2: `cell.programming_sigma` must be a fraction",
            ),
            (
                "[cell]\nread_sgma = 0.1",
                "d.toml: line 2: unknown key `cell.read_sgma`",
            ),
            (
                "[adc]\n\nbits = 0",
                "d.toml: line 3: `adc.bits` must be from 1",
            ),
            (
                "[drift]\nage_s = 60",
                "d.toml: line 2: `drift.age_s` has no effect",
            ),
            (
                "[area]\nadc_um2 = -1",
                "d.toml: line 2: `area.adc_um2` must be 0 or more",
            ),
            ("# To do", "d.toml: the file has no keys"),
            ("base = 'flash'", "d.toml: line 1: `base` is not built in"),
        ] {
            let message = parse(text).unwrap_err();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
