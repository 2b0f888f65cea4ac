//! An elementwise program on one tile. The chip broadcasts nothing, so each constant is laid out as
//! long as the run of elements that one instruction takes, and the tile goes through run by run.

use kiln_pim_machine::isa::VectorOp::{self, Vrsl, Vrsu, Vsigm, Vvadd, Vvmul, Vvsra};
use kiln_pim_model::graph::{Table, View};

use super::assembler::Assembler;
use super::gather::Gather;
use super::task::{VectorTask, operand};
use crate::chip::widths;
use crate::layout::{Address, Repeated, elements, pieces};
use crate::quantise::network::Element::{self, Int32};
use crate::quantise::program::{Arithmetic, Program, Source, Step};

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Input(usize),
    Constant(usize),
    /// The result of an earlier operation.
    Result(usize),
}

struct Operation {
    op: VectorOp,
    /// The width of its arguments.
    element: Element,
    arguments: Vec<Slot>,
    cap: Option<i32>,
}

/// A program as vector instructions. All results but the last have 32 bits.
struct Plan {
    operations: Vec<Operation>,
    constants: Vec<(Table<i32>, Element)>,
    /// The buffer that holds each operation's result. Buffers are used again.
    buffers: Vec<usize>,
}

/// How the elements of an argument lie, relative to those of the tile.
#[derive(Clone, Copy)]
enum Span {
    /// The same for all elements.
    Run,
    /// The same for all rows.
    Row,
    Tile,
}

impl Plan {
    fn new(task: &VectorTask, program: &Program) -> Self {
        let mut plan = Self {
            operations: Vec::new(),
            constants: Vec::new(),
            buffers: Vec::new(),
        };
        let element = |input: usize| task.inputs[input].0.element;
        let (mut results, mut widened) = (Vec::new(), vec![None; task.inputs.len()]);
        for step in &program.steps {
            // A product can widen as it goes.
            let narrow = match step {
                Step::Binary(Arithmetic::Multiply, [Source::Input(a), b]) => Some(element(*a))
                    .filter(|&own| match b {
                        Source::Input(b) => element(*b) == own,
                        Source::Constant(it) => {
                            it.is_per_channel()
                                && it.values().iter().all(|it| it.abs() <= own.most())
                        }
                        Source::Step(_) => false,
                    }),
                _ => None,
            };
            let width = narrow.unwrap_or(Int32);
            let step = step.map(|source| match *source {
                Source::Input(k) if element(k) == width => Slot::Input(k),
                Source::Input(k) => *widened[k].get_or_insert_with(|| {
                    let ones = plan.constant(&Table::scalar(1), element(k));
                    plan.push(Vvmul, element(k), vec![Slot::Input(k), ones], None)
                }),
                Source::Constant(ref table) => plan.constant(table, width),
                Source::Step(earlier) => results[earlier],
            });
            let (op, cap) = match step {
                Step::Binary(Arithmetic::Add, _) => (Vvadd, None),
                Step::Binary(Arithmetic::Multiply, _) => (Vvmul, None),
                Step::Binary(Arithmetic::ShiftRight, _) => (Vvsra, None),
                Step::AtLeast(_, least) => (Vrsl, Some(least)),
                Step::AtMost(_, most) => (Vrsu, Some(most)),
                Step::Sigmoid(_) => (Vsigm, None),
            };
            results.push(plan.push(op, width, step.sources().to_vec(), cap));
        }
        plan.assign_buffers();
        plan
    }

    fn push(
        &mut self,
        op: VectorOp,
        element: Element,
        arguments: Vec<Slot>,
        cap: Option<i32>,
    ) -> Slot {
        self.operations.push(Operation {
            op,
            element,
            arguments,
            cap,
        });
        Slot::Result(self.operations.len() - 1)
    }

    fn constant(&mut self, table: &Table<i32>, element: Element) -> Slot {
        let known = self
            .constants
            .iter()
            .position(|it| it.1 == element && it.0 == *table);
        Slot::Constant(known.unwrap_or_else(|| {
            self.constants.push((table.clone(), element));
            self.constants.len() - 1
        }))
    }

    fn assign_buffers(&mut self) {
        let mut last_reader = vec![0; self.operations.len()];
        for (index, operation) in self.operations.iter().enumerate() {
            for argument in &operation.arguments {
                if let Slot::Result(earlier) = *argument {
                    last_reader[earlier] = index;
                }
            }
        }
        // For each buffer, the last operation that reads what it holds.
        let mut busy_until: Vec<usize> = Vec::new();
        for (index, &until) in last_reader.iter().enumerate() {
            let free = busy_until
                .iter()
                .position(|&reader| reader <= index)
                .unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(free + 1), 0);
            busy_until[free] = until;
            self.buffers.push(free);
        }
    }

    fn buffer_count(&self) -> usize {
        self.buffers.iter().max().map_or(0, |last| last + 1)
    }

    /// The elements that one instruction takes: whole rows, or else part of one.
    fn run(&self, task: &VectorTask) -> usize {
        let (buffers, row) = (
            self.constants.len() + self.buffer_count(),
            task.channels().len(),
        );
        (task.run_rows(buffers) * row).min(task.chip.run_elements(buffers))
    }
}

impl Span {
    fn of(table: &Table<i32>) -> Self {
        match table.dims().len() {
            0 => Self::Run,
            1 => Self::Row,
            _ => Self::Tile,
        }
    }

    fn len(self, task: &VectorTask, run: usize) -> usize {
        match self {
            Self::Run => run,
            Self::Row => run.max(task.channels().len()),
            Self::Tile => elements(task.extent),
        }
    }

    /// Where the argument for the tile's element number `at` is, if a run starts there.
    fn offset(self, task: &VectorTask, at: usize) -> usize {
        match self {
            Self::Run => 0,
            Self::Row => at % task.channels().len(),
            Self::Tile => at,
        }
    }
}

pub(super) fn has_own_constants(program: &Program) -> bool {
    let mut sources = program.steps.iter().flat_map(Step::sources);
    sources.any(|source| matches!(source, Source::Constant(table) if !table.is_per_channel()))
}

/// The constants that are the tile's `own`, or else the others, end to end.
pub(super) fn constants(task: &VectorTask, program: &Program, own: bool) -> Vec<Repeated> {
    let plan = Plan::new(task, program);
    let lay_out = |(table, element): &(Table<i32>, Element)| {
        let span = Span::of(table);
        let len = span.len(task, plan.run(task));
        match span {
            Span::Run => vec![operand([table.of_channel(0)], len, *element)],
            Span::Row => vec![operand(
                task.channels().map(|it| table.of_channel(it)),
                len,
                *element,
            )],
            // Most rows are like the one before, as when only an image's border differs.
            Span::Tile => {
                let view = table.view(&task.output.shape).within(task.extent);
                let values = view.read(table.values());
                let rows = Vec::from_iter(values.chunks(task.channels().len()));
                let repeat = |same: &[&[i32]]| {
                    operand(
                        same[0].iter().copied(),
                        same.len() * same[0].len(),
                        *element,
                    )
                };
                rows.chunk_by(|a, b| a == b).map(repeat).collect()
            }
        }
    };
    let wanted = plan
        .constants
        .iter()
        .filter(|it| it.0.is_per_channel() != own);
    wanted.flat_map(lay_out).collect()
}

pub(super) fn assemble(task: &VectorTask, asm: &mut Assembler, program: &Program) {
    if program.steps.is_empty() {
        return task
            .gather(0, task.extent)
            .copy_to(asm, task.output_start());
    }
    let plan = Plan::new(task, program);
    let (run, row, count) = (plan.run(task), task.channels().len(), elements(task.extent));
    let mut used = [0; 2];
    let constants = Vec::from_iter(plan.constants.iter().map(|(table, element)| {
        let (span, own) = (Span::of(table), !table.is_per_channel());
        let address = task.constants(own) + used[usize::from(own)];
        used[usize::from(own)] += span.len(task, run) * element.bytes();
        (address, span)
    }));
    let inputs =
        Vec::from_iter((0..task.inputs.len()).map(|k| input(task, asm, k, run.min(count))));
    let buffers = Vec::from_iter((0..plan.buffer_count()).map(|_| asm.scratch(4 * run.min(count))));

    let output = task.output_start();
    for elements in pieces(0..count, run.max(row)).flat_map(|rows| pieces(rows, run)) {
        for (index, operation) in plan.operations.iter().enumerate() {
            let address = |nth: usize| {
                let (start, span) = match operation.arguments[nth] {
                    Slot::Input(k) => inputs[k],
                    Slot::Constant(nth) => constants[nth],
                    Slot::Result(earlier) => (buffers[plan.buffers[earlier]], Span::Run),
                };
                start + span.offset(task, elements.start) * operation.element.bytes()
            };
            let (to, result) = match index + 1 == plan.operations.len() {
                true => (
                    output + elements.start * task.output.element.bytes(),
                    task.output.element,
                ),
                false => (buffers[plan.buffers[index]], Int32),
            };
            let (op, widths) = (operation.op, widths(operation.element, result));
            match operation.arguments.len() {
                1 => asm.unary(op, widths, to, (address(0), operation.cap), elements.len()),
                _ => asm.binary(op, widths, to, [address(0), address(1)], elements.len()),
            }
        }
    }
}

/// Input number `k`, made contiguous. If all its rows are the same, one run's worth will do.
fn input(task: &VectorTask, asm: &mut Assembler, k: usize, run: usize) -> (Address, Span) {
    let (value, view) = task.inputs[k];
    let (view, row) = (view.within(task.extent), task.channels().len());
    let distinct = view.without_repeats();
    if distinct.elements() > distinct.row().0 {
        return (
            task.gather(k, task.extent).contiguous(asm, &mut None),
            Span::Tile,
        );
    }
    let rows = View {
        dims: vec![run.div_ceil(row), row],
        strides: vec![0, view.row().1],
        offset: view.offset,
    };
    (
        Gather::of(value, &rows).contiguous(asm, &mut None),
        Span::Row,
    )
}
