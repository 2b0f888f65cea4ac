//! What a sweep is after: the figures that a front weighs, and the limits that a point must meet.

use crate::outcome::Figures;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FrontObjective {
    Throughput,
    Latency,
    Energy,
    Area,
    Accuracy,
    Power,
    Crossbars,
}

impl FrontObjective {
    pub(crate) const USUAL: [Self; 5] = [
        Self::Throughput,
        Self::Latency,
        Self::Energy,
        Self::Area,
        Self::Accuracy,
    ];

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Throughput => "throughput",
            Self::Latency => "latency",
            Self::Energy => "energy",
            Self::Area => "area",
            Self::Accuracy => "accuracy",
            Self::Power => "power",
            Self::Crossbars => "the chip's crossbars",
        }
    }

    pub(crate) fn value(self, figures: &Figures, constraints: &Constraints) -> Option<f64> {
        match self {
            Self::Throughput => Some(figures.samples_per_second()),
            Self::Latency => Some(figures.simulated_latency_ns),
            Self::Energy => figures.energy_pj,
            Self::Area => Some(figures.area_mm2),
            Self::Accuracy => figures.accuracy.as_ref().map(|it| it.value),
            Self::Power => figures.watts_at(constraints.samples_per_second),
            Self::Crossbars => Some(figures.chip_crossbars as f64),
        }
    }

    /// Lower is better. It is a logarithm, but for accuracy, and 0 if the point lacks the figure.
    pub(crate) fn cost(self, figures: &Figures, constraints: &Constraints) -> f64 {
        self.value(figures, constraints)
            .map_or(0.0, |value| match self {
                Self::Throughput => -value.ln(),
                Self::Accuracy => -value,
                _ => value.max(f64::MIN_POSITIVE).ln(),
            })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Constraints {
    /// At least, for this and the next.
    pub samples_per_second: Option<f64>,
    pub accuracy: Option<f64>,
    pub latency_ns: Option<f64>,
    /// At `samples_per_second` if that is set, and else at full speed.
    pub watts: Option<f64>,
    pub area_mm2: Option<f64>,
}

impl Constraints {
    pub(crate) fn limits(&self) -> impl Iterator<Item = (FrontObjective, f64)> + use<> {
        use FrontObjective::*;
        let all = [
            (Throughput, self.samples_per_second),
            (Accuracy, self.accuracy),
            (Latency, self.latency_ns),
            (Power, self.watts),
            (Area, self.area_mm2),
        ];
        all.into_iter()
            .filter_map(|(objective, limit)| Some((objective, limit?)))
    }

    /// By what share each limit is missed. It is 0 or less where it is met.
    pub(crate) fn excesses(
        &self,
        figures: &Figures,
    ) -> impl Iterator<Item = (FrontObjective, f64)> {
        self.limits().map(|(objective, limit)| {
            let excess = objective
                .value(figures, self)
                .map_or(1.0, |value| match objective {
                    FrontObjective::Accuracy => limit - value,
                    FrontObjective::Throughput => (limit / value).ln(),
                    _ => (value.max(f64::MIN_POSITIVE) / limit).ln(),
                });
            (objective, excess)
        })
    }
}
