//! The rules of a comparison, and how people write them.

use std::str::FromStr;

use kiln_statistics::Percent;

use crate::v1::RegressionRules;
use crate::validate::ensure;
use crate::{Change, Invalid};

/// `PERCENT` for every metric, or `METRIC=PERCENT` for one.
#[derive(Clone, Debug)]
pub struct Threshold {
    metric: Option<String>,
    share: f64,
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (metric, percent) = text.rsplit_once('=').unzip();
        Ok(Self {
            metric: metric.map(|metric| metric.trim().to_owned()),
            share: percent.unwrap_or(text).parse::<Percent>()?.0,
        })
    }
}

pub(crate) fn is_threshold(share: f64) -> bool {
    share.is_finite() && share >= 0.0
}

impl RegressionRules {
    pub fn add_threshold(&mut self, Threshold { metric, share }: Threshold) -> Result<(), Invalid> {
        let earlier = match metric {
            Some(metric) => self.thresholds.insert(metric, share),
            None => self.threshold.replace(share),
        };
        let problem = "is given twice for the same metrics; give it once";
        ensure(earlier.is_none_or(|it| it == share), "threshold", problem)
    }

    pub fn general_threshold(&self) -> f64 {
        self.threshold.unwrap_or(Change::THRESHOLD)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let mut all = self.threshold.iter().chain(self.thresholds.values());
        let problem = "must be a number, 0 or above";
        ensure(all.all(|it| is_threshold(*it)), "threshold", problem)
    }
}

/// For a list that scripts test against null.
pub(crate) mod null_if_empty {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(list: &[f64], to: S) -> Result<S::Ok, S::Error> {
        (!list.is_empty()).then_some(list).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f64>, D::Error> {
        Option::deserialize(from).map(Option::unwrap_or_default)
    }
}
