//! Design-space sweeps of crossbar chips. A [`Space`] lists its points, the caller compiles each
//! in whatever way it likes, and a [`Table`] of the outcomes finds the Pareto front and reports.

mod page;
mod pareto;
mod space;
mod table;

pub use space::{Axes, Design, Noc, Objective, Point, Space, read_base};
pub use table::{Accuracy, Figures, Run, Summary, Table, Used, Verdict};
