//! The tallies of exact arithmetic and of each chip, and the evaluation that they make together.

use kiln_pim_machine::bundle::Interface;
use serde::{Deserialize, Serialize};

use super::score::{Evaluation, Tally};

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Scores {
    pub(super) ideal: Tally,
    /// One for each seed. It is empty if the device is exact.
    pub(super) chips: Vec<Tally>,
}

impl Scores {
    pub(super) fn plus(mut self, other: Self) -> Self {
        self.chips.resize(other.chips.len(), Tally::default());
        Self {
            ideal: self.ideal.plus(other.ideal),
            chips: self
                .chips
                .into_iter()
                .zip(other.chips)
                .map(|(a, b)| a.plus(b))
                .collect(),
        }
    }

    pub(crate) fn evaluation(&self, interface: &Interface) -> Evaluation {
        let ideal = self.ideal.evaluation(interface);
        if self.chips.is_empty() {
            return ideal;
        }
        let chips = Vec::from_iter(self.chips.iter().map(|it| it.evaluation(interface)));
        let count = chips.len() as f64;
        let mean = |of: &dyn Fn(&Evaluation) -> Option<f64>| {
            Some(chips.iter().map(of).sum::<Option<f64>>()? / count)
        };
        let deviation = |of: fn(&Evaluation) -> Option<f64>| {
            let centre = mean(&of).filter(|_| count > 1.0)?;
            Some((mean(&|it| Some((of(it)? - centre).powi(2)))? * count / (count - 1.0)).sqrt())
        };
        Evaluation {
            cosine_mean: mean(&|it| it.cosine_mean),
            cosine_min: chips.iter().filter_map(|it| it.cosine_min).reduce(f64::min),
            agreement: mean(&|it| it.agreement),
            top1: mean(&|it| it.top1),
            top5: mean(&|it| it.top5),
            error: mean(&|it| it.error),
            seeds: Some(chips.len()),
            cosine_mean_std: deviation(|it| it.cosine_mean),
            agreement_std: deviation(|it| it.agreement),
            top1_std: deviation(|it| it.top1),
            ideal: Some(Box::new(ideal.clone())),
            ..ideal
        }
    }
}
