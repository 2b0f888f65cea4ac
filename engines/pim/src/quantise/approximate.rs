//! Fits a function with what the vector unit has: straight pieces, a sigmoid and a product.
//!
//! The chip has no table look-up, and each piece costs a pass over the tensor. So the pieces
//! describe the function itself, or else its quotient by the argument, either of them perhaps
//! before a sigmoid: whichever takes fewest. Swish needs one piece that way, and GELU a handful.

use super::program::FIXED_ONE;

/// Beyond this many pieces, the tolerance gives way.
const MOST_PIECES: usize = 64;
/// The chip's sigmoid takes Q16.16, so its argument must stay well within this.
const LARGEST_LOGIT: f64 = 1000.0;

/// A sum of products in 32 bits is right to about one part in this many of its terms' sizes.
pub(super) const RESOLUTION: f64 = 32768.0;

/// A value that the fit must come near.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    /// A whole number.
    pub x: f64,
    pub y: f64,
    pub tolerance: f64,
}

/// How the function follows from `p`, the value of the pieces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// `p`
    Plain,
    /// `low + span * sigmoid(p)`
    Sigmoid { low: f64, span: f64 },
    /// `x * p`
    Gate,
    /// `x * slope * sigmoid(p)`
    SigmoidGate { slope: f64 },
}

#[derive(Clone, Debug)]
pub(super) struct Approximation {
    pub form: Form,
    /// The ends of the pieces as `[x, p]`, by ascending `x`. Beyond them `p` stays as it is.
    pub corners: Vec<[f64; 2]>,
    /// The least error in `p` that matters anywhere.
    pub precision: f64,
}

/// What `p` must be at one point.
#[derive(Clone, Copy)]
struct Band {
    x: f64,
    /// It may be infinite or NaN, and then no piece can end here.
    best: f64,
    allowed: [f64; 2],
}

/// `points` are finite, by ascending `x`, and not empty. `slope` is the real size of a step in `x`.
pub(super) fn approximate(points: &[Point], slope: f64) -> Approximation {
    let largest = points
        .iter()
        .map(|it| it.y)
        .fold(f64::MIN_POSITIVE, f64::max);
    let sigmoids = [(0.0, 1.0), (-1.0, 2.0), (0.0, 4.0 * largest)];
    let forms = [Form::Plain, Form::Gate, Form::SigmoidGate { slope }].into_iter();
    let forms = forms.chain(sigmoids.map(|(low, span)| Form::Sigmoid { low, span }));
    let at_leniency = |leniency: f64| {
        let fits = forms.clone().filter_map(|form| {
            let bands = points.iter().map(|&point| form.band(point, leniency));
            let bands = bands.collect::<Option<Vec<_>>>()?;
            let (corners, precision) = (
                fit(&bands)?,
                bands.iter().map(Band::width).fold(f64::MAX, f64::min) / 2.0,
            );
            let is_tame = corners.iter().all(|[_, p]| p.abs() <= form.largest_p())
                && (form == Form::Plain || variation(&corners) <= precision * RESOLUTION);
            (is_tame && corners.len() <= MOST_PIECES).then_some(Approximation {
                form,
                corners,
                precision,
            })
        });
        fits.min_by_key(|it| 3 * it.corners.len() + it.form.instructions())
    };
    let mut leniencies = std::iter::successors(Some(1.0), |it| Some(2.0 * it));
    leniencies
        .find_map(at_leniency)
        .expect("one plain piece fits a wide enough tolerance")
}

/// How far `p` rises and falls in all.
pub(super) fn variation(corners: &[[f64; 2]]) -> f64 {
    corners
        .windows(2)
        .map(|pair| (pair[1][1] - pair[0][1]).abs())
        .sum()
}

impl Band {
    fn width(&self) -> f64 {
        self.allowed[1] - self.allowed[0]
    }
}

impl Form {
    /// Beside those of the pieces.
    fn instructions(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Sigmoid { .. } => 1,
            Self::Gate | Self::SigmoidGate { .. } => 2,
        }
    }

    fn largest_p(self) -> f64 {
        match self {
            Self::Plain | Self::Gate => f64::MAX,
            Self::Sigmoid { .. } | Self::SigmoidGate { .. } => LARGEST_LOGIT,
        }
    }

    /// None if no `p` comes near enough.
    fn band(self, Point { x, y, tolerance }: Point, leniency: f64) -> Option<Band> {
        let tolerance = tolerance * leniency;
        let (low, span) = match self {
            Self::Plain => (0.0, 1.0),
            Self::Sigmoid { low, span } => (low, span),
            Self::Gate => (0.0, x),
            Self::SigmoidGate { slope } => (0.0, x * slope),
        };
        if span == 0.0 {
            let (best, allowed) = (f64::NAN, [f64::NEG_INFINITY, f64::INFINITY]);
            return (y.abs() <= tolerance).then_some(Band { x, best, allowed });
        }
        let (best, margin) = ((y - low) / span, (tolerance / span).abs());
        let allowed = [best - margin, best + margin];
        if matches!(self, Self::Plain | Self::Gate) {
            return Some(Band { x, best, allowed });
        }
        // The chip's sigmoid itself is only so fine. Its rounding has no bias, and so counts less.
        let is_reached = allowed[0] < 1.0 && allowed[1] > 0.0 && margin >= 0.1 / FIXED_ONE;
        let logit = |share: f64| (share.clamp(0.0, 1.0) / (1.0 - share.clamp(0.0, 1.0))).ln();
        let (best, allowed) = (logit(best), allowed.map(logit));
        is_reached.then_some(Band { x, best, allowed })
    }
}

/// Few pieces that stay within the bands. They grow outward from where the bands are tightest.
fn fit(bands: &[Band]) -> Option<Vec<[f64; 2]>> {
    let usable = bands
        .iter()
        .enumerate()
        .filter(|(_, band)| band.best.is_finite());
    let (centre, start) = usable.min_by(|a, b| a.1.width().total_cmp(&b.1.width()))?;
    let left = Vec::from_iter(bands[..centre].iter().rev().copied());
    let start = [start.x, start.best];

    let sides = [&*left, &bands[centre + 1..]];
    let [a, b] = sides.map(|side| piece(start, side));
    if let (Piece::Last(a), Piece::Last(b)) = (a?, b?)
        && let Some(slope) = gentlest([a[0].max(b[0]), a[1].min(b[1])])
    {
        let ends = [bands[0].x, bands[bands.len() - 1].x];
        let ends = ends.map(|x| [x, start[1] + slope * (x - start[0])]);
        return Some(ends[..1 + usize::from(slope != 0.0)].to_vec());
    }
    let mut corners = outward(start, sides[0])?;
    corners.reverse();
    corners.push(start);
    corners.extend(outward(start, sides[1])?);
    Some(without_needless(corners, bands))
}

enum Piece {
    /// Any slope in this range reaches the last band.
    Last([f64; 2]),
    /// It ends at the band with this number.
    EndsAt(usize),
}

/// The longest piece from `start` through `bands`, in their order.
fn piece([x, p]: [f64; 2], bands: &[Band]) -> Option<Piece> {
    let (mut slopes, mut end) = ([f64::NEG_INFINITY, f64::INFINITY], None);
    for (index, band) in bands.iter().enumerate() {
        let [a, b] = band.allowed.map(|it| (it - p) / (band.x - x));
        slopes = [slopes[0].max(a.min(b)), slopes[1].min(a.max(b))];
        if slopes[0] > slopes[1] {
            return end.map(Piece::EndsAt);
        }
        if band.best.is_finite()
            && (slopes[0]..=slopes[1]).contains(&((band.best - p) / (band.x - x)))
        {
            end = Some(index);
        }
    }
    Some(Piece::Last(slopes))
}

/// A slope of 0 needs no piece. Any other is best taken from the middle.
fn gentlest([least, most]: [f64; 2]) -> Option<f64> {
    (least <= most).then(|| match (least.is_finite(), most.is_finite()) {
        _ if least <= 0.0 && most >= 0.0 => 0.0,
        (true, true) => least.midpoint(most),
        (true, false) => least,
        _ => most,
    })
}

fn outward(mut start: [f64; 2], mut bands: &[Band]) -> Option<Vec<[f64; 2]>> {
    let mut corners = Vec::new();
    while let Some(last) = bands.last().filter(|_| corners.len() <= MOST_PIECES) {
        match piece(start, bands)? {
            Piece::EndsAt(index) => {
                (start, bands) = ([bands[index].x, bands[index].best], &bands[index + 1..]);
                corners.push(start);
            }
            Piece::Last(slopes) => {
                let slope = gentlest(slopes)?;
                corners.extend(
                    (slope != 0.0).then(|| [last.x, start[1] + slope * (last.x - start[0])]),
                );
                break;
            }
        }
    }
    Some(corners)
}

/// Drops each corner whose neighbours can be joined directly, or which a flat end can replace.
fn without_needless(mut corners: Vec<[f64; 2]>, bands: &[Band]) -> Vec<[f64; 2]> {
    let mut index = 0;
    while index < corners.len() && corners.len() > 1 {
        let (before, after) = (
            index.checked_sub(1).map(|it| corners[it]),
            corners.get(index + 1).copied(),
        );
        let ([x0, p0], [x1, p1]) = match (before, after) {
            (Some(before), Some(after)) => (before, after),
            (None, Some([x, p])) => ([f64::MIN, p], [x, p]),
            (Some([x, p]), _) => ([x, p], [f64::MAX, p]),
            (None, None) => break,
        };
        let mut between = bands.iter().filter(|band| x0 < band.x && band.x < x1);
        let at = |x: f64| {
            if p0 == p1 {
                p0
            } else {
                p0 + (p1 - p0) * (x - x0) / (x1 - x0)
            }
        };
        if between.all(|band| (band.allowed[0]..=band.allowed[1]).contains(&at(band.x))) {
            corners.remove(index);
        } else {
            index += 1;
        }
    }
    corners
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: f64 = 1.0 / 256.0;

    fn sigmoid(x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }

    /// Fits `f` from -12 to 12, checks the fit at every point, and returns it.
    fn fitted(f: fn(f64) -> f64) -> Approximation {
        let point = |x: i32| Point {
            x: x.into(),
            y: f(f64::from(x) * STEP),
            tolerance: 0.003,
        };
        let points = Vec::from_iter((-3072..=3072).map(point));
        let fit = approximate(&points, STEP);
        for Point { x, y, tolerance } in points {
            let next = fit.corners.partition_point(|corner| corner[0] < x);
            let [[x0, p0], [x1, p1]] =
                [next.saturating_sub(1), next.min(fit.corners.len() - 1)].map(|it| fit.corners[it]);
            let p = if x0 == x1 {
                p0
            } else {
                p0 + (p1 - p0) * (x - x0) / (x1 - x0)
            };
            let found = match fit.form {
                Form::Plain => p,
                Form::Sigmoid { low, span } => low + span * sigmoid(p),
                Form::Gate => x * p,
                Form::SigmoidGate { slope } => x * slope * sigmoid(p),
            };
            assert!(
                (found - y).abs() <= tolerance * 1.001,
                "{found} for {y} at {x}"
            );
        }
        fit
    }

    #[test]
    fn functions_that_the_chip_nearly_has_take_one_piece() {
        let swish = fitted(|x| x * sigmoid(x));
        assert_eq!(
            (swish.form, swish.corners.len()),
            (Form::SigmoidGate { slope: STEP }, 2)
        );
        let tanh = fitted(f64::tanh);
        assert_eq!(
            (tanh.form, tanh.corners.len()),
            (
                Form::Sigmoid {
                    low: -1.0,
                    span: 2.0
                },
                2
            )
        );
    }

    #[test]
    fn any_other_function_is_followed_within_its_tolerance() {
        let hard_swish = fitted(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0));
        assert!(hard_swish.form == Form::Gate && hard_swish.corners.len() <= 3);
        assert!(fitted(f64::abs).corners.len() <= 3);
        assert_eq!(fitted(|_| 2.5).corners.len(), 1);
        assert!(
            fitted(|x| x * sigmoid(1.595_769 * (x + 0.044_715 * x.powi(3))))
                .corners
                .len()
                <= 10
        );
        fitted(|x| x.exp().ln_1p());
        fitted(|x| f64::from(x > 1.0));
        fitted(|x| (x / 4.0).sin());
    }
}
