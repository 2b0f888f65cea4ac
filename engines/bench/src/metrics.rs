//! The JSON of metrics that a team's own program writes.
//!
//! Any value is reported. One that says which way is better is also a figure to keep and compare:
//! `{"latency": {"value": [1.9, 2.1], "unit": "ms", "better": "lower"}}`.

use std::collections::BTreeMap;
use std::slice;

use kiln_statistics::Percent;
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
    pub declaration: Declaration,
    /// From every run.
    pub samples: Vec<f64>,
}

/// What a program says of a figure, besides its value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    pub unit: String,
    pub higher_is_better: bool,
    /// It has no noise.
    pub exact: bool,
    /// The worsening, as a fraction, beyond which it has regressed.
    pub threshold: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    value: Value,
    #[serde(default)]
    unit: String,
    better: Direction,
    #[serde(default)]
    exact: bool,
    threshold: Option<Value>,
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
    #[error("`{name}`: its value must be a number, or a list of numbers")]
    NotNumbers { name: String },
    #[error("`{name}`: its threshold must be text with a percent sign, as in \"2%\"")]
    Threshold { name: String },
    #[error(
        "`{name}`: its `unit`, `better`, `exact` or `threshold` differs from an earlier run's; write the same in every run"
    )]
    Changed { name: String },
    #[error("`{name}` is said to be exact, but was both {} and {}", .values[0], .values[1])]
    NotExact { name: String, values: [f64; 2] },
}

impl Metrics {
    /// Adds one run's file.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), MetricsError> {
        let text = kiln_config_reader::decode(bytes).ok_or(MetricsError::NotText)?;
        self.reported = serde_json::from_str(&text).map_err(MetricsError::NotAnObject)?;
        for (name, value) in &self.reported {
            if !is_declared(value) {
                continue;
            }
            let run = Figure::read(name, value)?;
            let figure = self.figures.entry(name.clone()).or_insert_with(|| Figure {
                declaration: run.declaration.clone(),
                samples: Vec::new(),
            });
            let name = name.clone();
            if figure.declaration != run.declaration {
                return Err(MetricsError::Changed { name });
            }
            figure.samples.extend(run.samples);
            let first = figure.samples[0];
            let other = figure.samples.iter().find(|sample| **sample != first);
            if let Some(&other) = other.filter(|_| figure.declaration.exact) {
                let values = [first, other];
                return Err(MetricsError::NotExact { name, values });
            }
        }
        Ok(())
    }
}

/// One that is exact or has a threshold is meant to be judged, and so must say which way is better.
fn is_declared(metric: &Value) -> bool {
    let has = |key| metric.get(key).is_some();
    has("better") || has("value") && (has("exact") || has("threshold"))
}

impl Figure {
    fn read(name: &str, metric: &Value) -> Result<Self, MetricsError> {
        let name = || name.to_owned();
        let declared =
            Declared::deserialize(metric).map_err(|error| MetricsError::Declaration {
                name: name(),
                error,
            })?;
        let values =
            (declared.value.as_array()).map_or(slice::from_ref(&declared.value), Vec::as_slice);
        let samples: Option<Vec<_>> = values.iter().map(Value::as_f64).collect();
        let threshold = declared.threshold.map(|given| {
            let text = given.as_str().map_or(given.to_string(), str::to_owned);
            let share = text.parse().map(|Percent(share)| share);
            share.map_err(|_| MetricsError::Threshold { name: name() })
        });
        Ok(Self {
            samples: (samples.filter(|samples| !samples.is_empty()))
                .ok_or_else(|| MetricsError::NotNumbers { name: name() })?,
            declaration: Declaration {
                unit: declared.unit,
                higher_is_better: declared.better == Direction::Higher,
                exact: declared.exact,
                threshold: threshold.transpose()?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Figure, Metrics};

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

    #[test]
    fn a_figure_may_be_zero_exact_and_have_a_threshold() {
        let read = |keys: &str| {
            let (mut metrics, file) = (Metrics::default(), format!(r#"{{"m": {{{keys}}}}}"#));
            let added = metrics.add(file.as_bytes()).map_err(|it| it.to_string());
            added.map(|()| metrics.figures.remove("m").unwrap())
        };
        let figure = read(r#""value": 0, "better": "lower", "exact": true, "threshold": "2 %""#);
        let Figure {
            declaration,
            samples,
        } = figure.unwrap();
        assert_eq!(
            (samples, declaration.exact, declaration.threshold),
            (vec![0.0], true, Some(0.02))
        );
        for (keys, cause) in [
            (
                r#""value": [0, 1], "better": "lower", "exact": true"#,
                "both 0 and 1",
            ),
            (
                r#""value": 1, "better": "lower", "threshold": 0.1"#,
                "percent sign",
            ),
            (r#""value": 1, "exact": true"#, "`better`"),
            (r#""value": "1", "better": "lower""#, "a number"),
        ] {
            assert!(read(keys).unwrap_err().contains(cause), "{keys}");
        }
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
            assert!(samples.all(|&sample| sample.is_finite()));
            added.is_ok()
        });
    }
}
