//! Design-space sweeps of crossbar chips. A [`Space`] has the points, [`next_designs`] says which
//! to compile, the caller does so in whatever way it likes, and a [`Table`] of the outcomes finds
//! the Pareto fronts and reports.

mod axis;
mod chips;
mod files;
mod goals;
mod outcome;
mod page;
mod pareto;
mod search;
mod space;
mod surrogate;
mod table;

pub use axis::{Axis, AxisError, Objective, Setting};
pub use goals::{Constraints, FrontObjective};
pub use outcome::{Accuracy, Figures, Run, Used, Verdict};
pub use search::next_designs;
pub use space::{Design, Model, Noc, Point, Space, read_base};
pub use table::{Summary, Table};
