//! Rollouts on libmujoco. Each thread takes the next one that is left, so none waits on a slow one.

use std::ffi::c_int;
use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use super::layout::Layout;
use super::mujoco::{self, Data, Model, Mujoco, Start};
use super::{Controls, Table, Task, Timings};
use crate::process::{Message, Observer};
use crate::{Error, Result, numbers};

const VELOCITY_DEVIATION: f64 = 0.01;
/// `mjMAXVAL`, beyond which MuJoCo gives a state up.
const HUGE: f64 = 1e10;
/// In each warning that comes with a reset.
const UNSTABLE: &str = "simulation is unstable";
/// In each warning that contacts or constraints were left out.
const OUT_OF_ROOM: &str = "arena memory";
/// As `mjtSolver` numbers them.
const SOLVERS: [&str; 3] = ["pgs", "cg", "newton"];

struct Rollout<'a> {
    start: Start<'a>,
    end: Vec<f64>,
    warnings: Vec<String>,
}

pub fn run(task: &Task, observer: Observer) -> Result<Timings> {
    let settings = &task.settings;
    let api = Mujoco::open(&task.library)?;
    let layout = Layout::of(&api, &task.out.join("layout.xml"))?;
    observer(Message::progress("load", 0, 1));
    let start = Instant::now();
    let mut model = api.load(&task.model).map_err(|message| {
        Error::BadInput(format!("{}: MuJoCo says: {message}", task.model.display()))
    })?;
    let load_seconds = start.elapsed().as_secs_f64();
    let [solver, iterations, ls_iterations] = model.solver(layout);
    let or = |given: Option<NonZeroU32>, own| given.map_or(own, |count| count.get().cast_signed());
    let options @ [solver, iterations, ls_iterations] = [
        settings.solver.map_or(solver, |given| given as c_int),
        or(settings.iterations, iterations),
        or(settings.ls_iterations, ls_iterations),
    ];
    model.set_solver(layout, options);
    let keyframe =
        (task.keyframe.as_deref()).map(|given| keyframe(given, &model.keyframes(layout)));
    let (keyframe, controls) = (keyframe.transpose()?, controls(task, &model, layout)?);

    let noise = numbers::normal(settings.seed).map(|draw| draw * VELOCITY_DEVIATION);
    let velocities = model.velocity_len();
    let nudges = Vec::from_iter(noise.take(velocities * settings.batch_size as usize));
    let rollout = |number: u32| Rollout {
        start: Start {
            keyframe,
            nudge: &nudges[number as usize * velocities..][..velocities],
            controls: controls
                .as_ref()
                .map_or(&[], |it| it.of_rollout(number as usize)),
        },
        end: vec![0.0; model.state_len()],
        warnings: Vec::new(),
    };
    let mut batch: Vec<_> = (0..settings.batch_size).map(rollout).collect();
    let threads = (0..settings.threads.min(settings.batch_size)).map(|_| model.data());
    let mut threads = threads.collect::<Result<Vec<_>>>()?;
    let save = |name: &str, batch: &[Rollout]| {
        let states: Vec<_> = batch.iter().flat_map(|one| &one.end).copied().collect();
        numbers::save(
            &task.out.join(name),
            &[batch.len(), model.state_len()],
            &states,
        )
    };

    pass(&mut threads, &mut batch, layout, 0);
    let start_time = batch[0].end[0];
    save("initial_states.npy", &batch)?;
    let passes = settings.warmup + settings.repeats;
    let timed = (0..passes).map(|done| {
        observer(Message::progress("simulate", done, passes));
        pass(&mut threads, &mut batch, layout, settings.nstep)
    });
    let run_seconds = Vec::from_iter(timed).split_off(settings.warmup as usize);
    save("final_states.npy", &batch)?;

    let timestep = model.timestep(layout);
    let end_time = start_time + f64::from(settings.nstep) * timestep;
    let sound = (batch.iter()).filter(|one| !one.diverged(end_time, timestep));
    let mut warnings = sound.flat_map(|one| &one.warnings);
    if let Some(warning) = warnings.find(|warning| warning.contains(OUT_OF_ROOM)) {
        return Err(Error::BadInput(format!(
            "{}: MuJoCo left out contacts or constraints; raise `memory` in the model's <size>. It says: {warning}",
            task.model.display()
        )));
    }
    let mut warnings = batch.iter().flat_map(|one| &one.warnings);
    if let Some(warning) = warnings.find(|warning| !warning.contains(UNSTABLE)) {
        observer(Message::Warning(format!("MuJoCo says: {warning}")));
    }
    let diverged = (0..)
        .zip(&batch)
        .filter(|(_, one)| one.diverged(end_time, timestep));
    Ok(Timings {
        versions: [("mujoco".to_owned(), api.version.clone())].into(),
        devices: Vec::new(),
        timestep,
        solver: SOLVERS
            .get(solver as usize)
            .map_or(solver.to_string(), |name| (*name).into()),
        iterations: iterations.cast_unsigned(),
        ls_iterations: ls_iterations.cast_unsigned(),
        load_seconds,
        jit_seconds: None,
        jit_program_lines: None,
        run_seconds,
        diverged_rollouts: diverged.map(|(index, _)| index).collect(),
    })
}

/// A name comes before a number.
fn keyframe(given: &str, names: &[String]) -> Result<c_int> {
    let by_number = given.parse().ok().filter(|&number| number < names.len());
    let found = names.iter().position(|name| name == given).or(by_number);
    found.map(|number| number as c_int).ok_or_else(|| {
        let or_number = |(number, name): (usize, &String)| match name.is_empty() {
            true => number.to_string(),
            false => name.clone(),
        };
        let known = Vec::from_iter(names.iter().enumerate().map(or_number)).join(", ");
        Error::BadInput(format!(
            "the model has no keyframe `{given}`; it has [{known:.500}]"
        ))
    })
}

fn controls(task: &Task, model: &Model, layout: Layout) -> Result<Option<Table>> {
    let ranges = model.control_ranges(layout);
    let table = match &task.controls {
        Controls::Held => return Ok(None),
        _ if ranges.is_empty() => {
            let problem = "the model has no actuator; leave --controls out";
            return Err(Error::BadInput(problem.into()));
        }
        Controls::Given(file) => Table::read(file, &task.settings)?,
        Controls::Seeded => {
            let table = Table::seeded(ranges, &task.settings);
            table.save(&task.out.join("controls.npy"))?;
            table
        }
    };
    if table.actuators() != ranges.len() {
        return Err(Error::BadInput(format!(
            "the file has {} controls for each step, and the model takes {}",
            table.actuators(),
            ranges.len()
        )));
    }
    Ok(Some(table))
}

/// Returns the seconds that it took.
fn pass(threads: &mut [Data], batch: &mut [Rollout], layout: Layout, steps: u32) -> f64 {
    let left = Mutex::new(batch.iter_mut());
    let next = &|| left.lock().unwrap_or_else(PoisonError::into_inner).next();
    let start = Instant::now();
    thread::scope(|scope| {
        for data in threads {
            scope.spawn(move || {
                while let Some(rollout) = next() {
                    data.roll_out(&rollout.start, layout, steps, &mut rollout.end);
                    rollout.warnings = mujoco::take_warnings();
                }
            });
        }
    });
    start.elapsed().as_secs_f64()
}

impl Rollout<'_> {
    /// A reset turns the clock back, except in the first step, where only the warning shows it.
    /// After the last step MuJoCo has not looked yet.
    fn diverged(&self, end_time: f64, timestep: f64) -> bool {
        self.end[0] < end_time - 0.5 * timestep
            || self.warnings.iter().any(|text| text.contains(UNSTABLE))
            || !self.end.iter().all(|value| value.abs() <= HUGE)
    }
}
