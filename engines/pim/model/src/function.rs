//! A real function of one number, built from a few primitives.

use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    Abs,
    Clip(f64, f64),
    Cos,
    Erf,
    Exp,
    Log,
    Power(f64),
    Sigmoid,
    Sin,
    Softplus,
    /// 1 above 0, and else 0.
    Step,
    Tanh,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Argument,
    Apply(Primitive, Arc<Self>),
    /// A constant, plus each function times its factor.
    Sum(f64, Vec<(f64, Arc<Self>)>),
    /// 0 wherever either is, even if the other is not defined there. That lets it choose.
    Product(Arc<Self>, Arc<Self>),
}

impl Primitive {
    pub const RELU: Self = Self::Clip(0.0, f64::INFINITY);

    fn apply(self, values: &mut [f64]) {
        fn each(values: &mut [f64], f: impl Fn(f64) -> f64) {
            values.iter_mut().for_each(|x| *x = f(*x));
        }
        match self {
            Self::Abs => each(values, f64::abs),
            Self::Clip(min, max) => each(values, |x| x.clamp(min, max)),
            Self::Cos => each(values, f64::cos),
            Self::Erf => each(values, libm::erf),
            Self::Exp => each(values, f64::exp),
            Self::Log => each(values, f64::ln),
            Self::Power(2.0) => each(values, |x| x * x),
            Self::Power(3.0) => each(values, |x| x * x * x),
            Self::Power(exponent) => each(values, |x| x.powf(exponent)),
            Self::Sigmoid => each(values, |x| 1.0 / (1.0 + (-x).exp())),
            Self::Sin => each(values, f64::sin),
            Self::Softplus => each(values, |x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
            Self::Step => each(values, |x| f64::from(x > 0.0)),
            Self::Tanh => each(values, f64::tanh),
        }
    }
}

impl From<Primitive> for Function {
    fn from(primitive: Primitive) -> Self {
        Self::Argument.then(primitive)
    }
}

impl Function {
    pub fn then(self, primitive: Primitive) -> Self {
        Self::Apply(primitive, self.into())
    }

    pub fn affine(self, factor: f64, offset: f64) -> Self {
        Self::Sum(offset, vec![(factor, self.into())])
    }

    pub fn plus(self, other: Self) -> Self {
        Self::Sum(0.0, vec![(1.0, self.into()), (1.0, other.into())])
    }

    pub fn times(self, other: Self) -> Self {
        Self::Product(self.into(), other.into())
    }

    /// This function of `inner`.
    pub fn of(&self, inner: &Arc<Self>) -> Arc<Self> {
        Arc::new(match self {
            Self::Argument => return inner.clone(),
            Self::Apply(primitive, of) => Self::Apply(*primitive, of.of(inner)),
            Self::Sum(offset, terms) => {
                let terms = terms.iter().map(|(factor, term)| (*factor, term.of(inner)));
                Self::Sum(*offset, terms.collect())
            }
            Self::Product(a, b) => Self::Product(a.of(inner), b.of(inner)),
        })
    }

    /// How many operations an evaluation takes.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Argument => 0,
            Self::Apply(_, of) => of.size(),
            Self::Sum(_, terms) => terms.iter().map(|(_, term)| term.size()).sum(),
            Self::Product(a, b) => a.size() + b.size(),
        }
    }

    /// Its value at each of `points`.
    pub fn at(&self, points: &[f64]) -> Vec<f64> {
        let times = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        match self {
            Self::Argument => points.to_vec(),
            Self::Apply(primitive, of) => {
                let mut values = of.at(points);
                primitive.apply(&mut values);
                values
            }
            Self::Sum(offset, terms) => {
                let mut sums = vec![*offset; points.len()];
                for (factor, term) in terms {
                    for (sum, value) in sums.iter_mut().zip(term.at(points)) {
                        *sum += times(*factor, value);
                    }
                }
                sums
            }
            Self::Product(a, b) => {
                let pairs = a.at(points).into_iter().zip(b.at(points));
                pairs.map(|(a, b)| times(a, b)).collect()
            }
        }
    }

    /// As [`Self::at`], for a whole tensor.
    pub fn map(&self, values: &[f32]) -> Vec<f32> {
        const IN_CACHE: usize = 1024;
        let mut results = Vec::with_capacity(values.len());
        for piece in values.chunks(IN_CACHE) {
            let points = Vec::from_iter(piece.iter().map(|&x| f64::from(x)));
            results.extend(self.at(&points).into_iter().map(|y| y as f32));
        }
        results
    }
}
