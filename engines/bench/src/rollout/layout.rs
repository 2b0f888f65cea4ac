//! Where this release of MuJoCo keeps what its functions do not give out. It is found by compiling
//! a model that has unmistakable values there.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Solver;
use super::mujoco::Mujoco;
use crate::{Error, Result};

const TIMESTEP: f64 = 0.001_234_567_89;
const ITERATIONS: [c_int; 2] = [1_234_567_891, 1_987_654_321];
const KEYFRAMES: c_int = 1237;
const CONTROLS: usize = 3;
const CONTROL_RANGE: [f64; 2] = [-1.234_567_89, 9.876_543_21];
/// Beyond the end of every release's `mjModel`.
const REACH: usize = 8192;

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The first four are offsets in an `mjModel`.
    pub timestep: usize,
    /// `solver`, `iterations` and `ls_iterations`, in a row.
    pub solver: usize,
    /// `nkey`.
    pub keyframes: usize,
    /// `actuator_ctrlrange`.
    pub control_ranges: usize,
    /// `mjSTATE_CTRL`.
    pub controls: c_int,
}

fn probe() -> String {
    let ([iterations, ls_iterations], [low, high]) = (ITERATIONS, CONTROL_RANGE);
    let motors = format!(r#"<motor joint="j" ctrlrange="{low} {high}"/>"#).repeat(CONTROLS);
    format!(
        r#"<mujoco><size nkey="{KEYFRAMES}"/>
        <option timestep="{TIMESTEP}" solver="CG" iterations="{iterations}" ls_iterations="{ls_iterations}"/>
        <worldbody><body><joint name="j"/><geom size="1"/></body></worldbody>
        <actuator>{motors}</actuator></mujoco>"#
    )
}

impl Layout {
    /// `scratch` is a path for the model's file.
    pub(crate) fn of(api: &Mujoco, scratch: &Path) -> Result<Self> {
        fs::write(scratch, probe())?;
        let model = api
            .load(scratch)
            .map_err(|error| Error::Engine(error.to_string()))?;
        fs::remove_file(scratch)?;
        // Through this file, a wrong address is an error and no crash.
        let memory = File::open("/proc/self/mem")?;
        let read = |address: u64, most: usize| {
            let mut bytes = vec![0; most];
            let length = memory.read_at(&mut bytes, address).unwrap_or(0);
            bytes.truncate(length);
            bytes
        };
        let fields = read(model.address(), REACH);
        let find = |wanted: &[u8]| fields.windows(wanted.len()).position(|at| at == wanted);
        let range = CONTROL_RANGE
            .map(f64::to_ne_bytes)
            .concat()
            .repeat(CONTROLS);
        let leads_to_ranges =
            |field: &[u8; 8]| read(u64::from_ne_bytes(*field), range.len()) == range;
        let found = || {
            // Empty arrays that come before it have the same address.
            let pointers = fields.as_chunks().0;
            let first = pointers.iter().position(leads_to_ranges)?;
            let alike = pointers[first..]
                .iter()
                .take_while(|it| **it == pointers[first]);
            let solver =
                [Solver::Cg as c_int, ITERATIONS[0], ITERATIONS[1]].map(c_int::to_ne_bytes);
            Some(Self {
                timestep: find(&TIMESTEP.to_ne_bytes())?,
                solver: find(solver.as_flattened())?,
                keyframes: find(&KEYFRAMES.to_le_bytes())?,
                control_ranges: 8 * (first + alike.count() - 1),
                controls: (3..10)
                    .map(|bit| 1 << bit)
                    .find(|&bit| model.len(bit) == CONTROLS)?,
            })
        };
        found().ok_or_else(|| {
            Error::Engine(format!(
                "Kiln cannot find its way in the models of MuJoCo {}; use a standard, double-precision build",
                api.version
            ))
        })
    }
}
