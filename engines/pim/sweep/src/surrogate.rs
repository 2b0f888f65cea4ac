//! Predicts figures at any design from their values at some, by Gaussian process regression.

use nalgebra::{DMatrix, DVector};

/// The share of two designs' likeness that stays, however far apart they are on one axis. It lets
/// an axis's effect carry over to other values of the rest.
const SHARED: f64 = 0.5;
/// The length scale, where each axis runs from 0 to 1.
const LENGTH: f64 = 0.8;
/// The variance of what is not smooth in a figure, relative to the whole.
const ROUGHNESS: f64 = 2e-3;

pub(crate) struct Surrogate<'a> {
    sizes: &'a [usize],
    seen: Vec<&'a [usize]>,
    /// The inverse of the covariance among `seen`.
    precision: DMatrix<f64>,
}

/// One figure, as a [`Surrogate`] has learnt it.
pub(crate) struct Fit {
    mean: f64,
    weights: DVector<f64>,
    deviation: f64,
}

/// Where a design stands among those seen.
pub(crate) struct Place {
    likeness: DVector<f64>,
    /// From 0 at a design that was seen, to 1 far from all.
    doubt: f64,
}

/// A Matérn 3/2 kernel on each axis.
fn likeness(sizes: &[usize], a: &[usize], b: &[usize]) -> f64 {
    let on_axis = |axis: usize| {
        let distance = a[axis].abs_diff(b[axis]) as f64 / (sizes[axis] - 1).max(1) as f64;
        let scaled = 3_f64.sqrt() * distance / LENGTH;
        SHARED + (1.0 - SHARED) * (1.0 + scaled) * (-scaled).exp()
    };
    (0..sizes.len()).map(on_axis).product()
}

impl<'a> Surrogate<'a> {
    /// `sizes` are those of the axes, and each of `seen` is a design's levels.
    pub(crate) fn new(sizes: &'a [usize], seen: Vec<&'a [usize]>) -> Self {
        let covariance = DMatrix::from_fn(seen.len(), seen.len(), |a, b| {
            likeness(sizes, seen[a], seen[b]) + ROUGHNESS * f64::from(a == b)
        });
        let factor = covariance
            .cholesky()
            .expect("a kernel with noise is positive definite");
        Self {
            sizes,
            seen,
            precision: factor.inverse(),
        }
    }

    /// `values` has one for each design seen.
    pub(crate) fn fit(&self, values: impl Iterator<Item = f64>) -> Fit {
        let values = DVector::from_iterator(self.seen.len(), values);
        let (mean, count) = (values.mean(), values.len() as f64);
        let centred = values.add_scalar(-mean);
        let weights = &self.precision * &centred;
        Fit {
            mean,
            deviation: (weights.dot(&centred) / count).max(0.0).sqrt(),
            weights,
        }
    }

    pub(crate) fn place(&self, levels: &[usize]) -> Place {
        let each = self.seen.iter().map(|it| likeness(self.sizes, it, levels));
        let likeness = DVector::from_iterator(self.seen.len(), each);
        let explained = likeness.dot(&(&self.precision * &likeness));
        Place {
            likeness,
            doubt: (1.0 - explained).max(0.0).sqrt(),
        }
    }
}

impl Fit {
    /// The prediction less one standard deviation, so that unexplored designs get their turn.
    pub(crate) fn hopeful(&self, place: &Place) -> f64 {
        self.mean + self.weights.dot(&place.likeness) - self.deviation * place.doubt
    }
}
