//! `kiln._native`: the Rust libraries, for the Python package in `../kiln`.
//!
//! Whatever takes time is an `operation`, which runs on a thread of its own and reports to a
//! callback. Python waits for that as it likes, so one set of calls serves threads and asyncio.

mod commands;
mod errors;
mod farm;
mod operation;
mod process;
mod table;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<commands::Command>()?;
    module.add_class::<commands::Kept>()?;
    module.add_function(wrap_pyfunction!(commands::model_inputs, module)?)?;
    module.add_class::<farm::Farm>()?;
    module.add_class::<operation::Operation>()?;
    module.add_class::<table::Table>()
}
