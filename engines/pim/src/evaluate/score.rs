//! Scores outputs against the float model's and against labels, in sums that parts of a set add to.

use kiln_pim_machine::bundle::{Interface, Output};
use kiln_pim_machine::samples::Sample;
use serde::{Deserialize, Serialize};

use crate::verify::{Moments, measurable};

const TOP: usize = 5;

/// The accuracy on a set of samples. Shares are fractions. On several chips, figures are means.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Evaluation {
    pub samples: usize,
    /// How many of them calibration saw.
    pub calibration_samples: usize,
    /// Of each sample's outputs with the float model's. None if all outputs are indices.
    pub cosine_mean: Option<f64>,
    pub cosine_min: Option<f64>,
    /// How often the top class is the float model's. None if the output is a single number.
    pub agreement: Option<f64>,
    /// With labels: how often the label is the top class, or among the top five.
    pub top1: Option<f64>,
    pub top5: Option<f64>,
    pub float_top1: Option<f64>,
    pub float_top5: Option<f64>,
    /// The largest of any output, over its spread.
    pub error: Option<f64>,
    /// How many chips differed in their errors, and the figures' standard deviations among them.
    pub seeds: Option<usize>,
    pub cosine_mean_std: Option<f64>,
    pub agreement_std: Option<f64>,
    pub top1_std: Option<f64>,
    /// The same in exact arithmetic, if the device's is not.
    pub ideal: Option<Box<Evaluation>>,
}

/// Where the model's outputs say which class they take a sample for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Classes {
    output: usize,
    axis: usize,
    shape: Vec<usize>,
    /// Whether the output lists the likeliest classes, and not a score for each.
    is_ranking: bool,
    pub count: usize,
}

impl Classes {
    /// Each way to read the outputs, the usual one first: the channels of an image, or else the
    /// last axis.
    pub(crate) fn candidates(interface: &Interface) -> Vec<Self> {
        let index = interface
            .outputs
            .iter()
            .position(Output::holds_indices)
            .unwrap_or(0);
        let Output { shape, steps, .. } = &interface.outputs[index];
        if let Some(step) = steps
            .last()
            .filter(|_| interface.outputs[index].holds_indices())
        {
            let lists = shape.iter().product::<usize>() / step.kept() / step.stride;
            let shape = vec![lists, step.kept(), step.stride];
            return vec![Self {
                output: index,
                axis: 1,
                shape,
                is_ranking: true,
                count: step.extent,
            }];
        }
        let mut axes = Vec::from_iter((0..shape.len()).rev().filter(|&axis| shape[axis] > 1));
        axes.sort_by_key(|&axis| !(axis == 1 && shape.len() >= 4));
        let along = |axis| Self {
            output: index,
            axis,
            shape: shape.clone(),
            is_ranking: false,
            count: shape[axis],
        };
        axes.into_iter().map(along).collect()
    }

    /// How many labels a sample has: one, or one for each of its tokens or pixels.
    pub(crate) fn positions(&self) -> usize {
        self.shape.iter().product::<usize>() / self.shape[self.axis]
    }

    /// For each position, its likeliest classes in order. Of equal scores the first wins.
    fn rankings(&self, outputs: &Sample) -> Vec<Vec<usize>> {
        let stride: usize = self.shape[self.axis + 1..].iter().product();
        let blocks = outputs[self.output].chunks(self.shape[self.axis] * stride);
        let lines = blocks
            .flat_map(|block| (0..stride).map(move |first| block[first..].iter().step_by(stride)));
        let rank = |line: Vec<f32>| {
            if self.is_ranking {
                return line.iter().take(TOP).map(|&index| index as usize).collect();
            }
            let mut best: Vec<usize> = Vec::new();
            for (class, score) in line.iter().enumerate() {
                best.insert(best.partition_point(|&other| line[other] >= *score), class);
                best.truncate(TOP);
            }
            best
        };
        lines.map(|line| rank(line.copied().collect())).collect()
    }

    fn has_top_five(&self) -> bool {
        self.shape[self.axis] >= TOP.min(self.count)
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Tally {
    pub samples: usize,
    pub calibration_samples: usize,
    cosine_sum: f64,
    cosine_min: Option<f64>,
    positions: usize,
    agreeing: usize,
    /// The positions with labels, for the top class and the top five.
    labelled: [usize; 2],
    correct: [usize; 2],
    float_correct: [usize; 2],
    /// By output.
    moments: Vec<Moments>,
}

impl Tally {
    /// Of one sample.
    pub(crate) fn of(
        interface: &Interface,
        classes: Option<&Classes>,
        [found, truth]: [&Sample; 2],
        labels: Option<&[f32]>,
    ) -> Self {
        let moments = |(found, truth): (&Vec<f32>, &Vec<f32>)| {
            Moments::of(found.iter().copied(), truth.iter().copied())
        };
        let [a, b] = [found, truth].map(|outputs| measurable(interface, outputs));
        let cosine = (!a.is_empty()).then(|| Moments::of(a, b).cosine());
        let mut tally = Self {
            samples: 1,
            cosine_sum: cosine.unwrap_or(0.0),
            cosine_min: cosine,
            moments: found.iter().zip(truth).map(moments).collect(),
            ..Self::default()
        };
        let Some(classes) = classes else { return tally };
        let [found, truth] = [found, truth].map(|outputs| classes.rankings(outputs));
        tally.positions = found.len();
        tally.agreeing = found
            .iter()
            .zip(&truth)
            .filter(|(a, b)| a[0] == b[0])
            .count();
        if let Some(labels) = labels {
            let correct = |rankings: &[Vec<usize>]| {
                [1, TOP].map(|top| {
                    let pairs = rankings.iter().zip(labels);
                    pairs
                        .filter(|(ranking, label)| {
                            ranking
                                .iter()
                                .take(top)
                                .any(|&class| class == **label as usize)
                        })
                        .count()
                })
            };
            tally.labelled = [
                labels.len(),
                if classes.has_top_five() {
                    labels.len()
                } else {
                    0
                },
            ];
            (tally.correct, tally.float_correct) = (correct(&found), correct(&truth));
        }
        tally
    }

    pub(crate) fn plus(mut self, other: Self) -> Self {
        let pair = |a: [usize; 2], b: [usize; 2]| [a[0] + b[0], a[1] + b[1]];
        self.moments.resize(other.moments.len(), Moments::default());
        Self {
            samples: self.samples + other.samples,
            calibration_samples: self.calibration_samples + other.calibration_samples,
            cosine_sum: self.cosine_sum + other.cosine_sum,
            cosine_min: self
                .cosine_min
                .into_iter()
                .chain(other.cosine_min)
                .reduce(f64::min),
            positions: self.positions + other.positions,
            agreeing: self.agreeing + other.agreeing,
            labelled: pair(self.labelled, other.labelled),
            correct: pair(self.correct, other.correct),
            float_correct: pair(self.float_correct, other.float_correct),
            moments: self
                .moments
                .into_iter()
                .zip(other.moments)
                .map(|(a, b)| a.plus(b))
                .collect(),
        }
    }

    /// Each output's error over its spread. One that the host finishes with a Softmax or a ranking
    /// has none to measure in this way.
    pub(crate) fn errors<'a>(
        &self,
        interface: &'a Interface,
    ) -> impl Iterator<Item = (&'a Output, f64)> {
        let plain = interface
            .outputs
            .iter()
            .zip(&self.moments)
            .filter(|(it, _)| it.steps.is_empty());
        plain.filter_map(|(output, moments)| Some((output, moments.error_over_spread()?)))
    }

    pub(crate) fn evaluation(&self, interface: &Interface) -> Evaluation {
        let share = |count: usize, of: usize| (of > 0).then(|| count as f64 / of as f64);
        Evaluation {
            samples: self.samples,
            calibration_samples: self.calibration_samples,
            cosine_mean: self
                .cosine_min
                .map(|_| self.cosine_sum / self.samples as f64),
            cosine_min: self.cosine_min,
            agreement: share(self.agreeing, self.positions),
            top1: share(self.correct[0], self.labelled[0]),
            top5: share(self.correct[1], self.labelled[1]),
            float_top1: share(self.float_correct[0], self.labelled[0]),
            float_top5: share(self.float_correct[1], self.labelled[1]),
            error: self
                .errors(interface)
                .map(|(_, error)| error)
                .reduce(f64::max),
            ..Evaluation::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use kiln_pim_machine::bundle::{FinalOperation, FinalStep, OutputSource};

    use super::*;

    fn interface(shape: &[usize], steps: Vec<FinalStep>) -> Interface {
        let output = Output {
            name: "y".into(),
            shape: shape.to_vec(),
            source: OutputSource::Region(0),
            steps,
        };
        Interface {
            outputs: vec![output],
            ..Interface::default()
        }
    }

    fn scored(interface: &Interface, samples: &[(&[f32], &[f32], &[f32])]) -> Evaluation {
        let classes = Classes::candidates(interface);
        let one = |(found, truth, labels): &(&[f32], &[f32], &[f32])| {
            Tally::of(
                interface,
                classes.first(),
                [&vec![found.to_vec()], &vec![truth.to_vec()]],
                Some(labels),
            )
        };
        samples
            .iter()
            .map(one)
            .fold(Tally::default(), Tally::plus)
            .evaluation(interface)
    }

    #[test]
    fn each_share_counts_what_its_name_says() {
        let (falling, rising) = (
            &[6.0, 5.0, 4.0, 3.0, 2.0, 1.0],
            &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        );
        let samples: [(&[f32], &[f32], &[f32]); 4] = [
            (falling, falling, &[0.0]),
            (falling, falling, &[4.0]),
            (falling, rising, &[5.0]),
            (rising, rising, &[5.0]),
        ];
        let found = scored(&interface(&[1, 6], Vec::new()), &samples);
        let shares = [
            found.agreement,
            found.top1,
            found.top5,
            found.float_top1,
            found.float_top5,
        ];
        assert_eq!(shares, [0.75, 0.5, 0.75, 0.75, 1.0].map(Some));
        assert_eq!(found.cosine_min, Some(56.0 / 91.0));
        assert_eq!(found.cosine_mean, Some((3.0 + 56.0 / 91.0) / 4.0));
    }

    #[test]
    fn an_image_has_a_class_for_each_pixel() {
        let scores = &[9.0, 0.0, 9.0, 0.0, 9.0, 0.0];
        let found = scored(
            &interface(&[1, 2, 1, 3], Vec::new()),
            &[(scores, scores, &[0.0, 1.0, 1.0])],
        );
        assert_eq!(found.top1, Some(2.0 / 3.0));
    }

    #[test]
    fn a_final_arg_max_is_the_class_and_has_no_cosine_or_top_five() {
        let operation = FinalOperation::Top {
            k: 1,
            largest: true,
            prefer_last: false,
            indices: true,
        };
        let interface = interface(&[1], vec![FinalStep::over(&[1, 10], 1..2, operation)]);
        let found = scored(
            &interface,
            &[(&[7.0], &[7.0], &[7.0]), (&[3.0], &[2.0], &[2.0])],
        );
        assert_eq!(
            [found.top1, found.float_top1, found.top5, found.cosine_min],
            [Some(0.5), Some(1.0), None, None]
        );
    }
}
