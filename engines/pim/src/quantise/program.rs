//! What an elementwise node computes for each element: a few steps of 32-bit arithmetic.

use std::rc::Rc;

use kiln_pim_model::graph::{self, Table};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::network::{Operand, ValueId};

/// One, in the Q16.16 that the chip's sigmoid takes and gives.
pub(crate) const FIXED_ONE: f64 = 65536.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Arithmetic {
    Add,
    Multiply,
    /// Rounds down.
    ShiftRight,
}

/// `S` says where an argument comes from.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Step<S> {
    Binary(Arithmetic, [S; 2]),
    AtLeast(S, i32),
    AtMost(S, i32),
    /// Rounds to nearest.
    Sigmoid(S),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Source {
    /// One of the node's inputs.
    Input(usize),
    Constant(Table<i32>),
    /// The result of an earlier step.
    Step(usize),
}

/// The last step is an [`Step::AtMost`], which gives the result its width. With no steps, the
/// result is the only input.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Program {
    pub steps: Vec<Step<Source>>,
}

impl<S> Step<S> {
    pub(crate) fn sources(&self) -> &[S] {
        match self {
            Self::Binary(_, sources) => sources,
            Self::AtLeast(source, _) | Self::AtMost(source, _) | Self::Sigmoid(source) => {
                std::slice::from_ref(source)
            }
        }
    }

    pub(crate) fn map<T>(&self, mut f: impl FnMut(&S) -> T) -> Step<T> {
        match self {
            Self::Binary(op, [a, b]) => Step::Binary(*op, [f(a), f(b)]),
            Self::AtLeast(source, least) => Step::AtLeast(f(source), *least),
            Self::AtMost(source, most) => Step::AtMost(f(source), *most),
            Self::Sigmoid(source) => Step::Sigmoid(f(source)),
        }
    }
}

/// A program under construction. What is cloned is computed only once.
#[derive(Clone)]
pub(super) enum Expression {
    Input(Operand),
    Constant(Table<i32>),
    Step(Rc<Step<Expression>>),
}

impl Expression {
    pub(super) fn whole(source: ValueId, shape: &[usize]) -> Self {
        let view = graph::View::whole(shape);
        Self::Input(Operand { source, view })
    }

    pub(super) fn binary(self, op: Arithmetic, other: Self) -> Self {
        Self::Step(Step::Binary(op, [self, other]).into())
    }

    /// Leaves out a step that changes nothing.
    pub(super) fn with(self, op: Arithmetic, constant: Table<i32>) -> Self {
        match constant.uniform() == Some((op == Arithmetic::Multiply).into()) {
            true => self,
            false => self.binary(op, Self::Constant(constant)),
        }
    }

    pub(super) fn at_least(self, least: i32) -> Self {
        Self::Step(Step::AtLeast(self, least).into())
    }

    pub(super) fn at_most(self, most: i32) -> Self {
        Self::Step(Step::AtMost(self, most).into())
    }

    pub(super) fn clamped(self, [least, most]: [i32; 2]) -> Self {
        self.at_least(least).at_most(most)
    }

    pub(super) fn sigmoid(self) -> Self {
        Self::Step(Step::Sigmoid(self).into())
    }

    /// The program, and the inputs that it numbers.
    pub(super) fn compile(&self) -> (Program, Vec<Operand>) {
        let mut compiler = Compiler::default();
        compiler.source(self);
        (compiler.program, compiler.inputs)
    }
}

#[derive(Default)]
struct Compiler {
    program: Program,
    inputs: Vec<Operand>,
    done: FxHashMap<*const Step<Expression>, usize>,
}

impl Compiler {
    fn source(&mut self, expression: &Expression) -> Source {
        match expression {
            Expression::Input(operand) => {
                let known = self.inputs.iter().position(|input| input == operand);
                Source::Input(known.unwrap_or_else(|| {
                    self.inputs.push(operand.clone());
                    self.inputs.len() - 1
                }))
            }
            Expression::Constant(table) => Source::Constant(table.clone()),
            Expression::Step(step) => {
                if !self.done.contains_key(&Rc::as_ptr(step)) {
                    let compiled = step.map(|source| self.source(source));
                    self.done.insert(Rc::as_ptr(step), self.program.steps.len());
                    self.program.steps.push(compiled);
                }
                Source::Step(self.done[&Rc::as_ptr(step)])
            }
        }
    }
}
