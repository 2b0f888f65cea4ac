//! A Softmax's mask adds minus infinity, or nearly that, to the logits that it hides. No integer
//! scale spans both that and the logits, so import adds a number that is just large enough.

use std::collections::HashSet;

use super::lowering::Lowering;
use super::value::{Live, Value};
use crate::error::Result;
use crate::graph::Function::Argument;
use crate::graph::Primitive::Step;
use crate::graph::Reduction;
use crate::onnx;

/// It hides a logit unless that exceeds all the visible ones by over 240.
pub(crate) const HIDDEN: f32 = -256.0;
/// Exporters use -10,000 or less.
pub const MASK_THRESHOLD: f32 = -1000.0;
/// A float this low swallows any logit that is added to it.
const ABSORBING: f32 = -1e8;
/// An output can hold a number this low beside its ordinary values.
const LOWEST_OUTPUT: f32 = -1e5;

/// What is hidden among some logits.
pub(crate) struct Mask {
    /// At least 1 where a logit is hidden, and else 0. It broadcasts to the logits.
    hidden: Value,
    /// The file's number, for which the logits have [`HIDDEN`].
    fill: f32,
    /// Whether a whole row may be hidden, as when a causal mask meets padding on the left.
    hides_rows: bool,
}

impl Mask {
    pub(crate) fn of(logits: &Value) -> Option<&Self> {
        match logits {
            Value::Live(live) => live.mask.as_deref(),
            _ => None,
        }
    }

    /// What it hides, if that can make a Softmax NaN. Exporters put zeros in place of those.
    pub(crate) fn undefining(&self) -> Option<&Value> {
        (self.hides_rows && self.fill.is_infinite()).then_some(&self.hidden)
    }

    fn on(self, logits: Value) -> Value {
        match logits {
            Value::Live(live) => Value::Live(Live {
                mask: Some(self.into()),
                ..live
            }),
            constant => constant,
        }
    }
}

/// The values that reach a Softmax through nodes that apply a mask or only move data.
pub(super) fn logits<'a>(nodes: &[&'a onnx::Node]) -> HashSet<&'a str> {
    let mut logits = HashSet::new();
    for node in nodes.iter().rev() {
        let passes = match &*node.op_type {
            "Softmax" | "LogSoftmax" => true,
            "Add" | "Cast" | "Div" | "Expand" | "Identity" | "Max" | "Mul" | "Reshape" | "Sub"
            | "Unsqueeze" | "Where" => node.output.iter().any(|it| logits.contains(&**it)),
            _ => false,
        };
        logits.extend(node.input.iter().filter(|_| passes).map(String::as_str));
    }
    logits
}

impl Lowering {
    /// A term of some logits, with [`HIDDEN`] in place of what masks. A constant that is low all
    /// over is taken for a mask only if `may_be_whole` says so: added to logits, it hides nothing.
    pub(crate) fn soften(&mut self, value: &Value, may_be_whole: bool) -> Result<Value> {
        let masks = |x: &f32| *x <= MASK_THRESHOLD;
        let has_mask =
            |value: &Value| matches!(value, Value::Floats(it) if it.data.iter().any(masks));
        let softened = match value {
            Value::Floats(array)
                if has_mask(value) && (may_be_whole || !array.data.iter().all(masks)) =>
            {
                Value::Floats(array.map(&mut self.budget, |x| if masks(&x) { HIDDEN } else { x })?)
            }
            Value::Host(dims, host) if host.probes.iter().any(has_mask) => {
                self.upload(dims, host, Some(HIDDEN))?.into()
            }
            _ => return Ok(value.clone()),
        };
        self.has_masks = true;
        Ok(softened)
    }

    /// The sum of some logits and of `term`, or None if that is no mask.
    pub(crate) fn add_mask(&mut self, logits: &Value, term: &Value) -> Result<Option<Value>> {
        let mut fill = f32::MAX;
        for known in known_values(term) {
            fill = known
                .floats(&mut self.budget)?
                .data
                .iter()
                .fold(fill, |a, &b| a.min(b));
        }
        let is_offset =
            matches!(term, Value::Floats(it) if it.data.iter().all(|&x| x <= MASK_THRESHOLD));
        if fill > MASK_THRESHOLD || is_offset {
            return Ok(None);
        }
        let hides_rows = self.may_hide_rows(term, |x| x <= MASK_THRESHOLD)?;
        let softened = self.soften(term, false)?;
        let hidden = self.hidden_by(&softened)?;
        let mut kept = self.soften(logits, false)?;
        // In a row that is all hidden, it shows that the file's number has swallowed the logits.
        if hides_rows && (f32::MIN..=ABSORBING).contains(&fill) {
            let visible = self.affine(&hidden, -1.0, 1.0)?;
            kept = self.multiply(&kept, &visible)?;
        }
        let sum = self.add(&kept, &softened)?;
        let mask = self.joined(
            Mask {
                hidden,
                fill,
                hides_rows,
            },
            logits,
        )?;
        Ok(Some(mask.on(sum)))
    }

    /// Notes on the `result` of a Where that it hides some of `logits`, if its other arm is a mask.
    pub(crate) fn note_filled(
        &mut self,
        result: Value,
        condition: &Value,
        arms: [&Value; 2],
    ) -> Result<Value> {
        let fill_of =
            |arm: usize| Some((arm, arms[arm].uniform().filter(|&it| it <= MASK_THRESHOLD)?));
        let Some((arm, fill)) = fill_of(0).or(fill_of(1)) else {
            return Ok(result);
        };
        let hides_rows = self.may_hide_rows(condition, |truth| (truth != 0.0) == (arm == 0))?;
        let hidden = match arm {
            0 => condition.clone(),
            _ => self.affine(condition, -1.0, 1.0)?,
        };
        Ok(self
            .joined(
                Mask {
                    hidden,
                    fill,
                    hides_rows,
                },
                arms[1 - arm],
            )?
            .on(result))
    }

    /// `scaled` is `logits` times `factor`. What they hid gets back the distance that it has lost.
    pub(crate) fn keep_hidden(
        &mut self,
        scaled: Value,
        logits: &Value,
        factor: Option<f32>,
    ) -> Result<Value> {
        let Some((mask, factor)) = Mask::of(logits).zip(factor.filter(|&it| it > 0.0)) else {
            return Ok(scaled);
        };
        let fill = mask.fill * factor;
        let lost = (fill.max(HIDDEN) - HIDDEN * factor).min(0.0);
        let lost = self.affine(&mask.hidden, lost, 0.0)?;
        let mask = Mask {
            hidden: mask.hidden.clone(),
            fill,
            ..*mask
        };
        Ok(mask.on(self.add(&scaled, &lost)?))
    }

    /// Gives a LogSoftmax of `logits` the file's own number where they are hidden, if it can hold that.
    pub(crate) fn refilled(&mut self, result: Value, logits: &Value) -> Result<Value> {
        let Some(mask) = Mask::of(logits).filter(|it| it.fill >= LOWEST_OUTPUT) else {
            return Ok(result);
        };
        let rest = self.affine(&mask.hidden, (mask.fill - HIDDEN).min(0.0), 0.0)?;
        self.add(&result, &rest)
    }

    /// 1 where a softened mask hides a logit. Elsewhere it may still weigh them.
    pub(crate) fn hidden_by(&mut self, softened: &Value) -> Result<Value> {
        self.apply(
            softened,
            Argument.affine(-1.0, f64::from(HIDDEN) / 2.0).then(Step),
        )
    }

    /// For each row of the last axis, 1 if something in it is visible, and else 0.
    pub(crate) fn has_visible(&mut self, hidden: &Value) -> Result<Value> {
        let visible = self.affine(hidden, -1.0, 0.5)?;
        let most = self.reduce(
            &visible,
            &Vec::from_iter(hidden.dims().len().checked_sub(1)),
            Reduction::Max,
        )?;
        self.apply(&most, Step)
    }

    fn joined(&mut self, mask: Mask, logits: &Value) -> Result<Mask> {
        let Some(earlier) = Mask::of(logits) else {
            return Ok(mask);
        };
        Ok(Mask {
            hidden: self.add(&mask.hidden, &earlier.hidden)?,
            fill: mask.fill.max(earlier.fill),
            hides_rows: mask.hides_rows || earlier.hides_rows,
        })
    }

    /// A mask of padding alone hides all of a probe or none, and leaves a sample some token.
    fn may_hide_rows(&mut self, mask: &Value, hides: impl Fn(f32) -> bool) -> Result<bool> {
        let mut may = false;
        for known in known_values(mask) {
            let array = known.floats(&mut self.budget)?;
            let mut rows = array
                .data
                .chunks(array.dims.last().map_or(1, |&len| len.max(1)));
            may |= match mask.is_constant() {
                true => rows.any(|row| row.iter().all(|&it| hides(it))),
                false => array
                    .data
                    .iter()
                    .any(|&it| hides(it) != hides(array.data[0])),
            };
        }
        Ok(may)
    }

    /// Tells the quantiser to keep room for hidden logits, even if no sample hides any.
    pub(crate) fn masked(&mut self, logits: Value) -> Value {
        match self.has_masks {
            true => self.reaches(logits, [HIDDEN, 0.0]),
            false => logits,
        }
    }
}

/// A constant itself, or the probes of one of the host's values.
fn known_values(value: &Value) -> &[Value] {
    match value {
        Value::Host(_, host) => &host.probes,
        _ if value.is_constant() => std::slice::from_ref(value),
        _ => &[],
    }
}
