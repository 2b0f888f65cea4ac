//! The event queue, and what happens to a step from its start to its end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::issue::{CorePipeline, Progress, SequenceNumber};
use super::plan::{Action, Planner};
use super::time::{Clock, Port, Time};
use super::timeline::Recorder;
use super::{Mode, Options, SimulationError, Timing};
use crate::executor::Site;
use crate::isa::{CoreProgram, Program};
use crate::listing::Quirk;
use crate::target::Target;
use crate::timing::Unit;

/// Something happens only when a shared resource is booked or another core is told something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Phase {
    /// A result is ready to be written to local memory.
    Write,
    /// A `send` has been granted, and reads its data.
    Granted,
    /// An `ld` or `st` has reached global memory.
    Global,
    /// A `sync` has reached this event register.
    Signal(u8),
    PassEnd,
    /// Last, because in pimsim-nn a clock edge takes effect after all else at that instant, and
    /// reaches the crossbars after the other units.
    Start {
        is_matrix: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub time: Time,
    pub phase: Phase,
    /// A position in the program.
    pub core: u32,
    /// Unused for a signal or the end of a pass.
    pub sequence: SequenceNumber,
}

pub(crate) struct Engine<'a> {
    pub planner: Planner<'a>,
    pub clock: Clock,
    mode: Mode,
    pub cores: Vec<CorePipeline>,
    pub global_memory: Port,
    pub queue: BinaryHeap<Reverse<Event>>,
    pub now: Time,
    pub events: u64,
    pub recorder: Option<Recorder>,
    /// The first `wait` that found its counter beyond the awaited value.
    pub overshoot: Option<Site>,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(
        program: &'a Program,
        quirks: &'a [Vec<Quirk>],
        target: &'a Target,
        options: &Options,
    ) -> Self {
        let clock = Clock::new(target.period_ns());
        let planner = Planner {
            program,
            quirks,
            target,
            clock,
            hazards: options.hazards,
            keep_folded: options.timeline,
        };
        let core = |(position, core): (usize, &CoreProgram)| {
            CorePipeline::new(
                planner.plan(position, Default::default()),
                core.groups.len(),
                clock,
            )
        };
        Self {
            planner,
            clock,
            mode: options.mode,
            cores: program.cores.iter().enumerate().map(core).collect(),
            global_memory: Port::default(),
            queue: BinaryHeap::new(),
            now: Time::ZERO,
            events: 0,
            recorder: None,
            overshoot: None,
        }
    }

    /// The positions of the cores that have any instructions.
    pub(crate) fn active_cores(&self) -> impl Iterator<Item = usize> + use<'a> {
        let cores = &self.planner.program.cores;
        (0..cores.len()).filter(|&at| !cores[at].instructions.is_empty())
    }

    pub(crate) fn launch(&mut self) {
        self.active_cores().for_each(|at| self.issue(at));
    }

    pub(crate) fn one_pass(&mut self, options: &Options) -> Result<Timing, SimulationError> {
        let window = Time::ZERO..Time::HORIZON;
        self.recorder = options
            .timeline
            .then(|| Recorder::new(window, self.cores.len()));
        self.launch();
        while self.step()?.is_some() {}
        self.check_deadlock()?;
        let latest = self
            .cores
            .iter()
            .map(|core| core.finish)
            .max()
            .unwrap_or_default();
        if latest > Time::HORIZON {
            return Err(SimulationError::TooLong);
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.window.end = latest;
        }
        Ok(Timing::OnePass {
            latency_ns: latest.ns(),
            core_finish_ns: self.cores.iter().map(|core| core.finish.ns()).collect(),
        })
    }

    /// Handles the next event, if there is one, and returns it.
    pub(crate) fn step(&mut self) -> Result<Option<Event>, SimulationError> {
        let Some(Reverse(event)) = self.queue.pop() else {
            return Ok(None);
        };
        if event.time > Time::HORIZON {
            return Err(SimulationError::TooLong);
        }
        (self.now, self.events) = (event.time, self.events + 1);
        let (at, sequence) = (event.core as usize, event.sequence);
        match event.phase {
            Phase::Start { .. } => self.start(at, sequence),
            Phase::Write => self.write(at, sequence),
            Phase::Granted => self.transmit(at, sequence),
            Phase::Global => self.access_global_memory(at, sequence),
            Phase::Signal(event) => self.signal(at, event),
            Phase::PassEnd => self.end_pass(at),
        }
        Ok(Some(event))
    }

    pub(crate) fn schedule(
        &mut self,
        time: Time,
        phase: Phase,
        at: usize,
        sequence: SequenceNumber,
    ) {
        let core = at as u32;
        self.queue.push(Reverse(Event {
            time,
            phase,
            core,
            sequence,
        }));
    }

    /// Issues as many of a core's steps as have a known time.
    fn issue(&mut self, at: usize) {
        loop {
            match self.cores[at].advance(self.planner.target.rob_size(), self.clock) {
                Progress::Lead { from, before } => {
                    if let Some(recorder) = &mut self.recorder {
                        recorder.lead(at, &self.cores[at], before, from);
                    }
                }
                Progress::Issued { sequence, start } => {
                    let is_matrix =
                        self.cores[at].peek(sequence).step.action.unit() == Unit::Matrix;
                    self.schedule(start, Phase::Start { is_matrix }, at, sequence);
                }
                Progress::PassEnds(time) => self.schedule(time, Phase::PassEnd, at, 0),
                Progress::Stalled => return,
            }
        }
    }

    fn start(&mut self, at: usize, sequence: SequenceNumber) {
        let core = &mut self.cores[at];
        match core.peek(sequence).step.action {
            Action::Matrix { work, .. } | Action::Vector(work) => {
                let read = core.memory.book(self.now, work.read);
                self.schedule(read + work.compute, Phase::Write, at, sequence);
            }
            Action::Move(time) => {
                let end = core.memory.book(self.now, time);
                self.complete(at, sequence, end);
            }
            action => self.start_transfer(at, sequence, action),
        }
    }

    fn write(&mut self, at: usize, sequence: SequenceNumber) {
        let core = &mut self.cores[at];
        let write = match core.peek(sequence).step.action {
            Action::Matrix { work, .. } | Action::Vector(work) => work.write,
            Action::Load { write, .. } | Action::Recv { write, .. } => write,
            _ => Time::ZERO,
        };
        let end = core.memory.book(self.now, write);
        self.complete(at, sequence, end);
    }

    /// Fixes the end of a step's body, which may let later steps issue.
    pub(crate) fn complete(&mut self, at: usize, sequence: SequenceNumber, end: Time) {
        let edge = self.cores[at].complete(sequence, end, self.clock);
        if let Some(recorder) = &mut self.recorder {
            recorder.step(at, self.cores[at].peek(sequence), edge);
        }
        self.issue(at);
    }

    fn end_pass(&mut self, at: usize) {
        let core = &mut self.cores[at];
        core.pass += 1;
        if self.mode == Mode::Repeat {
            if core.plan.exit != core.plan.entry {
                core.plan = self.planner.plan(at, core.plan.exit);
            }
            core.restart();
            self.issue(at);
        }
    }

    /// A hash of all that the future depends on, with times counted from now.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut state = DefaultHasher::new();
        (self.global_memory.free - self.now).hash(&mut state);
        for core in &self.cores {
            core.fingerprint(self.now, &mut state);
        }
        for Reverse(event) in self.queue.clone().into_sorted_vec() {
            let slot = match event.phase {
                Phase::Signal(_) | Phase::PassEnd => 0,
                _ => self.cores[event.core as usize].slot(event.sequence),
            };
            (event.time - self.now, event.phase, event.core, slot).hash(&mut state);
        }
        state.finish()
    }

    pub(crate) fn site(&self, at: usize, sequence: SequenceNumber) -> Site {
        let (program, entry) = (
            &self.planner.program.cores[at],
            self.cores[at].peek(sequence),
        );
        Site {
            core: program.core,
            pass: entry.pass,
            index: entry.step.index,
            instruction: program.instructions[entry.step.index],
        }
    }
}
