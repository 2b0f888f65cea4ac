//! The JSON of metrics that a team's own program writes.
//!
//! Any value is reported. One that says which way is better is also a figure to keep and compare:
//! `{"latency": {"value": [1.9, 2.1], "unit": "ms", "better": "lower"}}`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub struct Metrics {
    /// As the last run wrote them.
    pub reported: Map<String, Value>,
    pub figures: BTreeMap<String, Figure>,
}

#[derive(Debug)]
pub struct Figure {
    pub unit: String,
    pub higher_is_better: bool,
    /// From every run.
    pub samples: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    value: Value,
    #[serde(default)]
    unit: String,
    better: Direction,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Direction {
    Lower,
    Higher,
}

#[derive(Debug, thiserror::Error)]
pub enum MetricsError {
    #[error("it is not Unicode text; write it in UTF-8")]
    NotText,
    #[error("it must hold one JSON object: {0}")]
    NotAnObject(serde_json::Error),
    #[error("`{name}`: {error}")]
    Declaration {
        name: String,
        error: serde_json::Error,
    },
    #[error("`{name}`: its value must be a number above zero, or a list of them")]
    NotPositive { name: String },
    #[error(
        "`{name}`: its `unit` or `better` differs from an earlier run's; write the same in every run"
    )]
    Changed { name: String },
}

impl Metrics {
    /// Adds one run's file.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), MetricsError> {
        let text = kiln_config_reader::decode(bytes).ok_or(MetricsError::NotText)?;
        self.reported = serde_json::from_str(&text).map_err(MetricsError::NotAnObject)?;
        for (name, value) in &self.reported {
            if value.get("better").is_none() {
                continue;
            }
            let declared =
                Declared::deserialize(value).map_err(|error| MetricsError::Declaration {
                    name: name.clone(),
                    error,
                })?;
            let values = declared
                .value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![declared.value]);
            let positive = |value: &Value| value.as_f64().filter(|&number| number > 0.0);
            let samples: Option<Vec<_>> = values.iter().map(positive).collect();
            let samples = samples
                .filter(|samples| !samples.is_empty())
                .ok_or_else(|| MetricsError::NotPositive { name: name.clone() })?;
            let higher_is_better = declared.better == Direction::Higher;
            let figure = self.figures.entry(name.clone()).or_insert_with(|| Figure {
                unit: declared.unit.clone(),
                higher_is_better,
                samples: Vec::new(),
            });
            if figure.unit != declared.unit || figure.higher_is_better != higher_is_better {
                return Err(MetricsError::Changed { name: name.clone() });
            }
            figure.samples.extend(samples);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn runs_in_different_units_are_not_pooled() {
        let mut metrics = Metrics::default();
        let mut add = |value: f64, unit: &str| {
            let file =
                serde_json::json!({ "t": { "value": value, "unit": unit, "better": "lower" } });
            metrics.add(file.to_string().as_bytes())
        };
        add(990.0, "ms").unwrap();
        add(995.0, "ms").unwrap();
        assert!(add(1.0, "s").unwrap_err().to_string().contains("`unit`"));
        assert_eq!(metrics.figures["t"].samples, [990.0, 995.0]);
    }
}

#[cfg(test)]
mod fuzz {
    use super::Metrics;

    #[test]
    fn tool_metrics() {
        let sample =
            r#"{"ops": 52, "latency": {"value": [1.9, 2], "unit": "ms", "better": "lower"}}"#;
        kiln_fuzz::check(&[sample.into()], |bytes| {
            let mut metrics = Metrics::default();
            let added = metrics.add(bytes);
            let mut samples = metrics.figures.values().flat_map(|figure| &figure.samples);
            assert!(samples.all(|&sample| sample > 0.0 && sample.is_finite()));
            added.is_ok()
        });
    }
}
