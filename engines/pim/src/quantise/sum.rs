//! A real value as a linear combination of integers that has not been rounded yet, and the
//! multipliers, bias and shift that round it without overflow.

use kiln_pim_model::graph::Table;

use super::network::{Grid, Operand};
use super::program::Arithmetic::{Add, Multiply, ShiftRight};
use super::program::Expression;

/// The worst case of the terms and the offset together stays under this many units. It leaves room
/// for the constants' rounding, and keeps the multiplier of a 16-bit input within 16 bits.
const BUDGET: f64 = ((1 << 30) - (1 << 16)) as f64;
const LARGEST_SHIFT: f64 = 30.0;

pub(super) const UNLIMITED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// How 32 bits are shared between a term's integers and its multiplier. Wider integers are first
/// shifted down to this many bits.
#[derive(Clone, Copy)]
pub(super) struct TermBits(pub i32);

/// Stands for `factor * (integers - centre)`.
#[derive(Clone)]
pub(super) struct Term {
    pub integers: Expression,
    /// No input makes one of them exceed this magnitude.
    pub bound: Table<f64>,
    pub factor: Table<f64>,
    pub centre: Table<f64>,
    /// About how far from the centre the integers lie. The multiplier's rounding error grows only
    /// away from there.
    pub typical: Table<f64>,
}

#[derive(Clone)]
pub(super) struct Sum {
    pub terms: Vec<Term>,
    pub offset: Table<f64>,
    /// What its value is known to stay within.
    pub limits: [f64; 2],
}

impl Term {
    pub(super) fn new(integers: Expression, bound: f64, factor: Table<f64>) -> Self {
        Self {
            integers,
            bound: Table::scalar(bound),
            factor,
            centre: Table::scalar(0.0),
            typical: Table::scalar(0.0),
        }
    }

    pub(super) fn largest_bound(&self) -> f64 {
        self.bound.values().iter().copied().fold(0.0, f64::max)
    }

    /// The same, with integers of at most so many bits beside their sign.
    pub(super) fn narrowed(self, TermBits(bits): TermBits) -> Self {
        let excess = |bound: f64| (bound.log2().ceil() - f64::from(bits)).max(0.0);
        if excess(self.largest_bound()) == 0.0 {
            return self;
        }
        let shift = self.bound.fold_channels(f64::max).map(excess);
        let step = shift.map(f64::exp2);
        Self {
            integers: self.integers.with(ShiftRight, shift.map(|it| it as i32)),
            bound: self.bound.zip(&step, |bound, step| (bound / step).ceil()),
            factor: self.factor.zip(&step, |factor, step| factor * step),
            typical: self.typical.zip(&step, |typical, step| typical / step),
            // A shift rounds down, by nearly half a step on average.
            centre: (self.centre).zip(&step, |centre, step| (centre - (step - 1.0) / 2.0) / step),
        }
    }

    fn worst_case(&self) -> Table<f64> {
        let reach = self
            .bound
            .zip(&self.centre, |bound, centre| bound + centre.abs());
        reach.zip(&self.factor, |reach, factor| reach * factor.abs())
    }
}

impl Sum {
    pub(super) fn new(terms: Vec<Term>, offset: Table<f64>) -> Self {
        Self {
            terms,
            offset,
            limits: UNLIMITED,
        }
    }

    /// What integers on this grid stand for.
    pub(super) fn of(integers: Expression, grid: &Grid) -> Self {
        let term = Term::new(integers, grid.bound(), grid.scale.clone());
        Self::new(vec![term], grid.offset.clone())
    }

    pub(super) fn scaled(mut self, factors: &Table<f64>) -> Self {
        for term in &mut self.terms {
            term.factor = term.factor.zip(factors, |a, b| a * b);
        }
        Self::new(self.terms, self.offset.zip(factors, |a, b| a * b))
    }

    pub(super) fn plus(mut self, other: Self) -> Self {
        self.terms.extend(other.terms);
        Self::new(self.terms, self.offset.zip(&other.offset, |a, b| a + b))
    }

    /// If it has one term: that, and the real that an integer of 0 stands for.
    pub(super) fn only_term(&self) -> Option<(&Term, Table<f64>)> {
        let [term] = &*self.terms else { return None };
        let centre = term
            .centre
            .zip(&term.factor, |centre, factor| centre * factor);
        Some((
            term,
            self.offset.zip(&centre, |offset, centre| offset - centre),
        ))
    }

    /// If it is a stored value with another meaning: that, its scale and its offset.
    pub(super) fn as_stored(&self) -> Option<(&Operand, Table<f64>, Table<f64>)> {
        let (term, offset) = self.only_term()?;
        match &term.integers {
            Expression::Input(operand)
                if term
                    .factor
                    .values()
                    .iter()
                    .all(|it| it.is_normal() && *it > 0.0) =>
            {
                Some((operand, term.factor.clone(), offset))
            }
            _ => None,
        }
    }

    /// For each channel, the furthest that it can be from `offset`.
    fn worst_case(&self, offset: &Table<f64>) -> Table<f64> {
        let own = self.offset.zip(offset, |a, b| (a - b).abs());
        let parts = self.terms.iter().map(Term::worst_case).chain([own]);
        let parts = parts.map(|part| part.fold_channels(f64::max));
        parts.fold(Table::scalar(0.0), |sum, part| sum.zip(&part, |a, b| a + b))
    }

    fn narrowed(mut self, TermBits(bits): TermBits) -> Self {
        // Each multiplier's rounding adds up to a term's bound to the worst case.
        let room = 27 - self.terms.len().max(1).ilog2() as i32;
        let terms = self.terms.into_iter();
        self.terms = terms
            .map(|term| term.narrowed(TermBits(bits.min(room))))
            .collect();
        self
    }

    /// The finest step that can express its distance from `offset` in 32 bits.
    pub(super) fn finest_scale(&self, offset: &Table<f64>, bits: TermBits) -> f64 {
        let worst = self.clone().narrowed(bits).worst_case(offset);
        worst
            .values()
            .iter()
            .copied()
            .fold(f64::MIN_POSITIVE.sqrt(), f64::max)
            / BUDGET
            * 1.001
    }

    /// Its nearest integers on `grid`, saturated to the grid's range. Only a grid of at most 16
    /// bits may be finer than [`Self::finest_scale`].
    pub(super) fn round(self, grid: &Grid, bits: TermBits) -> Expression {
        self.nearest(grid, bits).clamped(grid.range)
    }

    /// As [`Self::round`], but it does not saturate.
    pub(super) fn nearest(self, grid: &Grid, bits: TermBits) -> Expression {
        let sum = self.narrowed(bits);
        let room = (sum.worst_case(&grid.offset)).zip(&grid.scale, |worst, scale| {
            (BUDGET * scale / worst)
                .log2()
                .floor()
                .clamp(-1000.0, LARGEST_SHIFT)
        });
        let units = room.zip(&grid.scale, |shift, scale| shift.exp2() / scale);
        let shift = room.map(|shift| shift.max(0.0) as i32);

        let mut bias = sum
            .offset
            .zip(&grid.offset, |a, b| a - b)
            .zip(&units, |a, b| a * b);
        let mut total: Option<Expression> = None;
        for term in sum.terms {
            let exact = term.factor.zip(&units, |factor, units| factor * units);
            let multiplier = exact.map(f64::round);
            let missed = exact.zip(&term.typical, |exact, typical| {
                (exact - exact.round()) * typical
            });
            bias = bias.zip(&missed, |a, b| a + b);
            bias = bias.zip(&multiplier.zip(&term.centre, |a, b| a * b), |a, b| a - b);
            let product = term.integers.with(Multiply, multiplier.map(|it| it as i32));
            total = Some(total.map_or(product.clone(), |total| total.binary(Add, product)));
        }
        let bias = bias.zip(&shift, |bias, shift| {
            bias.round() as i32 + (1 << shift >> 1)
        });
        let rounded = match total {
            Some(total) => total.with(Add, bias).with(ShiftRight, shift),
            None => Expression::Constant(bias.zip(&shift, |bias, shift| bias >> shift)),
        };
        // Where the steps are finer than the units, what is left to gain comes after a clamp.
        let gain = room.map(|shift| 1 << (-shift).clamp(0.0, 15.0) as i32);
        match gain.uniform() {
            Some(1) => rounded,
            _ => rounded.clamped([-1 << 15, 1 << 15]).with(Multiply, gain),
        }
    }

    /// The same value as one term of 32 bits.
    pub(super) fn collected(self, bits: TermBits) -> Self {
        let zero = Table::scalar(0.0);
        let grid = Grid {
            scale: Table::scalar(self.finest_scale(&zero, bits)),
            offset: zero,
            range: [-i32::MAX, i32::MAX],
        };
        let slack: f64 = (self.clone().narrowed(bits).terms.iter())
            .map(|it| it.largest_bound() + 1.0)
            .sum();
        let term = Term::new(self.nearest(&grid, bits), BUDGET + slack, grid.scale);
        Self::new(vec![term], grid.offset)
    }
}
