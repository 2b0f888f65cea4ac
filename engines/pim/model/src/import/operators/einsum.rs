//! Einsum, as sums, transposes and matrix products.

use crate::error::{Result, refuse};
use crate::graph::Reduction;
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

/// A letter, or one of the axes that an ellipsis stands for, counted back from 0 at its end.
type Label = i32;

struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

pub(crate) fn einsum(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let equation = call.text("equation", "").replace(' ', "");
    let (left, right) = equation
        .split_once("->")
        .map_or((&*equation, None), |(a, b)| (a, Some(b)));
    let inputs = call.all_inputs()?;
    let mut terms = Vec::new();
    for (text, &value) in left.split(',').zip(&inputs) {
        let letters = text.replace("...", "").len();
        let labels = labels(text, value.dims().len().saturating_sub(letters))?;
        if labels.len() != value.dims().len() || left.split(',').count() != inputs.len() {
            refuse!(Invalid, "the equation `{equation}` does not fit its inputs");
        }
        let value = value.clone();
        terms.push(Labelled { value, labels });
    }
    let mut all = Vec::from_iter(terms.iter().flat_map(|term| term.labels.clone()));
    all.sort_unstable();
    let wanted = match right {
        Some(text) => labels(
            text,
            all.first().map_or(0, |&least| (1 - least).max(0) as usize),
        )?,
        None => {
            let kept = all
                .chunk_by(|a, b| a == b)
                .filter(|same| same.len() == 1 || same[0] <= 0);
            kept.map(|same| same[0]).collect()
        }
    };
    if !wanted.iter().all(|label| all.contains(label)) {
        refuse!(
            Invalid,
            "the equation `{equation}` has an output label that no input has"
        );
    }

    let mut result = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let later = terms.iter().flat_map(|term| &term.labels).chain(&wanted);
        result = contract(cx, result, next, &Vec::from_iter(later.copied()))?;
    }
    result
        .summed_to(cx, &wanted)?
        .arranged(cx, &[&wanted])
        .map(|(value, _)| value)
}

fn labels(text: &str, ellipsis: usize) -> Result<Vec<Label>> {
    let mut labels = Vec::new();
    for letter in text.replace("...", ".").bytes() {
        match letter {
            b'.' => labels.extend(1 - ellipsis as Label..=0),
            _ if labels.contains(&letter.into()) => {
                refuse!(
                    Unsupported,
                    "`{text}` takes a diagonal, which is not supported"
                )
            }
            _ => labels.push(letter.into()),
        }
    }
    Ok(labels)
}

impl Labelled {
    fn size(&self, label: Label) -> usize {
        let axis = self.labels.iter().position(|&own| own == label);
        axis.map_or(1, |axis| self.value.dims()[axis])
    }

    fn summed_to(self, cx: &mut Lowering, kept: &[Label]) -> Result<Self> {
        let axes = (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis]));
        let sums = cx.reduce(&self.value, &Vec::from_iter(axes), Reduction::Sum)?;
        let labels = Vec::from_iter(self.labels.iter().copied().filter(|it| kept.contains(it)));
        let value = sums.reshaped(labels.iter().map(|&label| self.size(label)).collect());
        Ok(Self { value, labels })
    }

    /// The value with its axes in the order of `groups`, and each group's element count.
    fn arranged(&self, cx: &mut Lowering, groups: &[&[Label]]) -> Result<(Value, Vec<usize>)> {
        let axis = |label: &Label| self.labels.iter().position(|own| own == label);
        let order = Vec::from_iter(groups.concat().iter().filter_map(axis));
        let count = |group: &&[Label]| group.iter().map(|&label| self.size(label)).product();
        Ok((
            cx.transpose(&self.value, &order)?,
            groups.iter().map(count).collect(),
        ))
    }
}

/// The product of two terms, summed over the labels that are not `needed` afterwards.
fn contract(cx: &mut Lowering, a: Labelled, b: Labelled, needed: &[Label]) -> Result<Labelled> {
    let a = a.summed_to(cx, &[needed, &b.labels].concat())?;
    let b = b.summed_to(cx, &[needed, &a.labels].concat())?;
    let (shared, rows): (Vec<Label>, Vec<_>) =
        a.labels.iter().partition(|it| b.labels.contains(it));
    let (stack, inner): (Vec<Label>, Vec<_>) = shared.iter().partition(|it| needed.contains(it));
    let columns = Vec::from_iter(b.labels.iter().copied().filter(|it| !shared.contains(it)));
    let mut matrices = |term: &Labelled, own: &[Label]| -> Result<Value> {
        let (value, counts) = term.arranged(cx, &[&stack, own, &inner])?;
        Ok(value.reshaped([&value.dims()[..stack.len()], &counts[1..]].concat()))
    };
    let (left, right) = (matrices(&a, &rows)?, matrices(&b, &columns)?);
    let product = match inner.is_empty() {
        true => {
            let right = cx.flip(&right)?;
            cx.multiply(&left, &right)?
        }
        false => cx.rows_by_rows(&left, &right)?,
    };
    let labels = [stack, rows, columns].concat();
    let dims = labels.iter().map(|&label| a.size(label).max(b.size(label)));
    let value = product.reshaped(cx.budget.count(product.dims()).and_then(|count| {
        let dims = Vec::from_iter(dims);
        match dims.iter().product::<usize>() == count {
            true => Ok(dims),
            false => refuse!(Unsupported, "a tensor is empty, which the chip cannot hold"),
        }
    })?);
    Ok(Labelled { value, labels })
}
