//! A linear combination of integer values that has not been rounded yet.

use kiln_pim_model::graph::{Conv, TensorId};

use super::fixed_point::{Term, cyclic};
use super::network::ValueId;

/// A convolution whose weights wait for the scale of the result that they feed.
pub(crate) struct PendingConv<'a> {
    pub name: &'a str,
    pub conv: &'a Conv,
    pub input: ValueId,
    pub float_input: TensorId,
    pub factors: Vec<f64>,
}

/// Factors and offsets repeat: each has one entry, one for each channel or one for each element.
pub(crate) struct Sum<'a> {
    /// The node that it is named after.
    pub name: &'a str,
    pub conv: Option<PendingConv<'a>>,
    pub terms: Vec<(ValueId, Term)>,
    pub offset: Vec<f64>,
}

impl<'a> Sum<'a> {
    pub(crate) fn constant(name: &'a str, offset: Vec<f64>) -> Self {
        Self {
            name,
            conv: None,
            terms: Vec::new(),
            offset,
        }
    }

    pub(crate) fn of(name: &'a str, value: ValueId, term: Term) -> Self {
        Self {
            terms: vec![(value, term)],
            ..Self::constant(name, vec![0.0])
        }
    }

    pub(crate) fn of_conv(
        name: &'a str,
        conv: &'a Conv,
        input: ValueId,
        float_input: TensorId,
    ) -> Self {
        let pending = PendingConv {
            name,
            conv,
            input,
            float_input,
            factors: vec![1.0],
        };
        Self {
            conv: Some(pending),
            ..Self::constant(name, widen(&conv.bias))
        }
    }

    pub(crate) fn scaled(mut self, factors: &[f64]) -> Self {
        if let Some(conv) = &mut self.conv {
            conv.factors = times(&conv.factors, factors);
        }
        for (_, term) in &mut self.terms {
            term.factors = times(&term.factors, factors);
        }
        self.offset = times(&self.offset, factors);
        self
    }

    /// At most one of the two sums has a convolution.
    pub(crate) fn add(&mut self, other: Self) {
        debug_assert!(self.conv.is_none() || other.conv.is_none());
        self.conv = self.conv.take().or(other.conv);
        self.terms.extend(other.terms);
        self.offset = combine(&self.offset, &other.offset, |a, b| a + b);
    }
}

pub(crate) fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

pub(crate) fn times(left: &[f64], right: &[f64]) -> Vec<f64> {
    combine(left, right, |a, b| a * b)
}

fn combine(left: &[f64], right: &[f64], op: fn(f64, f64) -> f64) -> Vec<f64> {
    (0..left.len().max(right.len()))
        .map(|i| op(cyclic(left, i), cyclic(right, i)))
        .collect()
}
