//! Rollouts on libmujoco. Each thread takes the next one that is left, so none waits on a slow one.

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use super::mujoco::{self, Data, Mujoco};
use super::{Task, Timings};
use crate::process::{Message, Observer};
use crate::{Error, Result, numbers};

const VELOCITY_DEVIATION: f64 = 0.01;
/// `mjMAXVAL`, beyond which MuJoCo gives a state up.
const HUGE: f64 = 1e10;
/// In each warning that comes with a reset.
const UNSTABLE: &str = "simulation is unstable";
/// In each warning that contacts or constraints were left out.
const OUT_OF_ROOM: &str = "arena memory";

struct Rollout {
    velocities: Vec<f64>,
    end: Vec<f64>,
    warnings: Vec<String>,
}

pub fn run(task: &Task, observer: Observer) -> Result<Timings> {
    let settings = &task.settings;
    let api = Mujoco::open(&task.library)?;
    let layout = api.layout(&task.out.join("layout.xml"))?;
    observer(Message::progress("load", 0, 1));
    let start = Instant::now();
    let mut model = api.load(&task.model).map_err(|message| {
        Error::BadInput(format!("{}: MuJoCo says: {message}", task.model.display()))
    })?;
    let load_seconds = start.elapsed().as_secs_f64();
    let options = [
        settings.solver as u32,
        settings.iterations,
        settings.ls_iterations,
    ];
    model.set_solver(layout, options.map(u32::cast_signed));

    let mut noise = numbers::normal().map(|draw| draw * VELOCITY_DEVIATION);
    let rollout = |_| Rollout {
        velocities: noise.by_ref().take(model.velocity_len()).collect(),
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

    pass(&mut threads, &mut batch, 0);
    save("initial_states.npy", &batch)?;
    let passes = settings.warmup + settings.repeats;
    let timed = (0..passes).map(|done| {
        observer(Message::progress("simulate", done, passes));
        pass(&mut threads, &mut batch, settings.nstep)
    });
    let run_seconds = Vec::from_iter(timed).split_off(settings.warmup as usize);
    save("final_states.npy", &batch)?;

    let timestep = model.timestep(layout);
    let sound = (batch.iter()).filter(|one| !one.diverged(settings.nstep, timestep));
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
        .filter(|(_, one)| one.diverged(settings.nstep, timestep));
    Ok(Timings {
        versions: [("mujoco".to_owned(), api.version.clone())].into(),
        devices: Vec::new(),
        timestep,
        load_seconds,
        jit_seconds: None,
        jit_program_lines: None,
        run_seconds,
        diverged_rollouts: diverged.map(|(index, _)| index).collect(),
    })
}

/// Returns the seconds that it took.
fn pass(threads: &mut [Data], batch: &mut [Rollout], steps: u32) -> f64 {
    let left = Mutex::new(batch.iter_mut());
    let next = &|| left.lock().unwrap_or_else(PoisonError::into_inner).next();
    let start = Instant::now();
    thread::scope(|scope| {
        for data in threads {
            scope.spawn(move || {
                while let Some(rollout) = next() {
                    data.roll_out(&rollout.velocities, steps, &mut rollout.end);
                    rollout.warnings = mujoco::take_warnings();
                }
            });
        }
    });
    start.elapsed().as_secs_f64()
}

impl Rollout {
    /// A reset turns the clock back, except in the first step, where only the warning shows it.
    /// After the last step MuJoCo has not looked yet.
    fn diverged(&self, steps: u32, timestep: f64) -> bool {
        self.end[0] < (f64::from(steps) - 0.5) * timestep
            || self.warnings.iter().any(|text| text.contains(UNSTABLE))
            || !self.end.iter().all(|value| value.abs() <= HUGE)
    }
}
