//! The integer steps that evaluate an [`Approximation`].

use kiln_pim_model::graph::Table;

use super::approximate::{Approximation, Form, RESOLUTION, variation};
use super::format::LEVELS_16;
use super::network::Grid;
use super::program::Arithmetic::{Add, Multiply};
use super::program::{Expression, FIXED_ONE};
use super::sum::{Sum, Term, TermBits};

const PIECE_BITS: TermBits = TermBits(15);
/// The terms of a run of pieces may be this many times as large as what they add up to.
const MOST_CANCELLATION: f64 = 3.0;

/// Integers within `range`, which stand for `integer * step + origin`.
pub(super) struct Argument {
    pub integers: Expression,
    pub range: [i32; 2],
    pub step: f64,
    pub origin: f64,
}

pub(super) fn evaluate(
    Approximation {
        form,
        corners,
        precision,
    }: &Approximation,
    argument: Argument,
) -> Sum {
    let pieces = pieces(corners, *precision, &argument);
    let on_grid = |step: f64| Grid {
        scale: Table::scalar(step),
        offset: Table::scalar(0.0),
        range: [-LEVELS_16, LEVELS_16],
    };
    let sigmoid = |pieces: Sum| {
        let finest = pieces.finest_scale(&Table::scalar(0.0), PIECE_BITS);
        let grid = on_grid(FIXED_ONE.recip());
        match finest <= FIXED_ONE.recip() {
            true => pieces.nearest(&grid, PIECE_BITS).sigmoid(),
            // Steep pieces that cancel: first in steps of 2^-10, which reach far enough for a sigmoid.
            false => pieces
                .round(&on_grid(1.0 / 1024.0), PIECE_BITS)
                .with(Multiply, Table::scalar(64))
                .sigmoid(),
        }
    };
    let gated = |gate: Expression, bound: f64, step: f64| {
        let reach = f64::from(argument.range[0])
            .abs()
            .max(f64::from(argument.range[1]).abs());
        // Its product with a sigmoid's result must stay within 32 bits.
        let bits = TermBits(if reach <= LEVELS_16.into() { 15 } else { 14 });
        let x = Term::new(argument.integers.clone(), reach, Table::scalar(step)).narrowed(bits);
        let bound = x.largest_bound() * bound;
        let product = Term::new(x.integers.binary(Multiply, gate), bound, x.factor);
        Sum::new(vec![product], Table::scalar(0.0))
    };
    match *form {
        Form::Plain => pieces.collected(PIECE_BITS),
        Form::Sigmoid { low, span } => {
            let term = Term::new(sigmoid(pieces), FIXED_ONE, Table::scalar(span / FIXED_ONE));
            Sum::new(vec![term], Table::scalar(low))
        }
        Form::Gate => {
            let largest = corners
                .iter()
                .map(|[_, p]| p.abs())
                .fold(f64::MIN_POSITIVE.sqrt(), f64::max);
            let step = largest / f64::from(LEVELS_16);
            gated(
                pieces.round(&on_grid(step), PIECE_BITS),
                LEVELS_16.into(),
                step,
            )
        }
        Form::SigmoidGate { slope } => gated(sigmoid(pieces), FIXED_ONE, slope / FIXED_ONE),
    }
}

/// The value at the last corner, plus a hinge for each corner after the first: the change of slope
/// there, times how far the argument lies before it.
///
/// Steep hinges that cancel far from their corners would drown the rest in their rounding. The
/// pieces are then cut into runs, each of which sees the argument only from its own first corner on.
fn pieces(corners: &[[f64; 2]], precision: f64, argument: &Argument) -> Sum {
    let value = Table::scalar(corners[corners.len() - 1][1]);
    if size(corners, 0.0) <= precision * RESOLUTION {
        return Sum::new(hinges(corners, 0.0, argument), value);
    }
    let (mut terms, mut rest) = (Vec::new(), corners);
    while rest.len() > 1 {
        let is_tame = |len: &usize| {
            size(&rest[..*len], rest[0][0]) <= MOST_CANCELLATION * variation(&rest[..*len])
        };
        let len = (3..=rest.len()).take_while(is_tame).last().unwrap_or(2);
        terms.extend(hinges(&rest[..len], rest[0][0], argument));
        rest = &rest[len - 1..];
    }
    // A small term has few of the 32 bits, and does best to share them evenly with its multiplier.
    let share = |term: &Term| term.largest_bound() * term.factor.values()[0].abs();
    let total: f64 = terms.iter().map(share).sum();
    let balanced = |term: Term| {
        let bits = f64::from(PIECE_BITS.0) + (share(&term) / total).log2() / 2.0;
        term.narrowed(TermBits(bits.max(1.0) as i32))
    };
    Sum::new(
        terms
            .into_iter()
            .filter(|term| share(term) > 0.0)
            .map(balanced)
            .collect(),
        value,
    )
}

/// Each corner after the first, with the change of slope there.
fn bends(corners: &[[f64; 2]]) -> Vec<(f64, f64)> {
    let slopes = corners
        .windows(2)
        .map(|it| (it[1][1] - it[0][1]) / (it[1][0] - it[0][0]));
    let slopes = Vec::from_iter(slopes.chain([0.0]));
    let bend = |(corner, slopes): (&[f64; 2], &[f64])| (corner[0], slopes[0] - slopes[1]);
    corners[1..]
        .iter()
        .zip(slopes.windows(2))
        .map(bend)
        .collect()
}

/// How large the hinges' terms get together, if the argument is counted from `origin`.
fn size(corners: &[[f64; 2]], origin: f64) -> f64 {
    let reach = |corner: f64| (corner - origin).abs().max((corners[0][0] - origin).abs());
    bends(corners)
        .into_iter()
        .map(|(corner, bend)| reach(corner) * bend.abs())
        .sum()
}

fn hinges(corners: &[[f64; 2]], origin: f64, argument: &Argument) -> Vec<Term> {
    let (first, [least, most]) = (corners[0][0], argument.range.map(f64::from));
    let mut x = argument.integers.clone();
    if first > least {
        x = x.at_least(first as i32);
    }
    let x = x.with(Add, Table::scalar(-origin as i32));
    let hinge = |(corner, bend): (f64, f64)| {
        let before = if corner < most {
            x.clone().at_most((corner - origin) as i32)
        } else {
            x.clone()
        };
        let reach = (first - origin).abs().max((corner - origin).abs());
        Term {
            centre: Table::scalar(corner - origin),
            ..Term::new(before, reach, Table::scalar(bend))
        }
    };
    bends(corners).into_iter().map(hinge).collect()
}
