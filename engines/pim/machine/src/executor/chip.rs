//! Takes the cores in turn, and runs the instructions by which they meet.

use std::collections::{HashMap, VecDeque};

use super::arithmetic::Alu;
use super::clock::{Clock, Stamp};
use super::core::{CoreState, SharedUnits};
use super::global::GlobalMemory;
use super::{Crossbars, ExecutionError, Frame, Site, Violation};
use crate::bundle::Bundle;
use crate::isa::{CoreId, Instruction, Program};

pub(crate) struct Chip<'a> {
    program: &'a Program,
    passes: usize,
    cores: Vec<CoreState<'a>>,
    units: SharedUnits<'a>,
    /// By core position and event register.
    counters: HashMap<(usize, u8), Counter>,
    /// Cores that may be able to go on.
    runnable: VecDeque<usize>,
}

#[derive(Default)]
struct Counter {
    count: u32,
    /// What the cores that raised the counter knew.
    clock: Clock,
    last_sync: Option<Site>,
    last_wait: Option<Stamp>,
}

impl<'a> Chip<'a> {
    pub(crate) fn new(
        bundle: &'a Bundle,
        samples: &'a [Frame],
        passes: usize,
        crossbars: Option<Crossbars<'a>>,
    ) -> Self {
        let positions = 0..bundle.program.cores.len();
        Self {
            program: &bundle.program,
            passes,
            cores: positions
                .clone()
                .map(|at| CoreState::new(bundle, at))
                .collect(),
            units: SharedUnits {
                global: GlobalMemory::new(bundle, samples, passes),
                alu: Alu::new(crossbars.is_some()),
                crossbars,
                buffer: Vec::new(),
            },
            counters: HashMap::new(),
            runnable: positions.collect(),
        }
    }

    /// Runs every core for all the passes, and returns what each pass stored.
    pub(crate) fn run(mut self) -> Result<Vec<Frame>, ExecutionError> {
        while let Some(at) = self.runnable.pop_front() {
            while self.cores[at].pass < self.passes && self.step(at)? {}
        }
        let unfinished = self.cores.iter().filter(|core| core.pass < self.passes);
        let blocked: Vec<Site> = unfinished.map(CoreState::site).collect();
        if !blocked.is_empty() {
            return Err(ExecutionError::Deadlock(Site::culprits_first(blocked)));
        }
        self.units.global.outputs()
    }

    /// Runs one instruction of a core, and says whether it could.
    fn step(&mut self, at: usize) -> Result<bool, ExecutionError> {
        let core = &mut self.cores[at];
        if let Some(result) = core.run_alone(&mut self.units) {
            result.map_err(|violation| core.error(violation))?;
            core.advance();
            return Ok(true);
        }
        match core.instruction() {
            Instruction::Send { core, .. } | Instruction::Recv { core, .. } => {
                self.meet(at, self.position(core))
            }
            Instruction::Sync { core, event } => self.sync(at, self.position(core), event),
            Instruction::Wait { event, value } => self.wait(at, event, value),
            other => unreachable!("a core runs `{other}` alone"),
        }
    }

    fn position(&self, core: CoreId) -> usize {
        let position = self.program.position(core);
        position.expect("the program was checked to have every peer")
    }

    /// Completes a transfer if the peer stands at its other half. Neither side can pass a
    /// rendezvous before the other reaches it, so each learns what the other has done.
    fn meet(&mut self, at: usize, peer: usize) -> Result<bool, ExecutionError> {
        let Ok([mut sender, mut receiver]) = self.cores.get_disjoint_mut([at, peer]) else {
            return Ok(false);
        };
        if matches!(sender.instruction(), Instruction::Recv { .. }) {
            std::mem::swap(&mut sender, &mut receiver);
        }
        let (send, recv) = (sender.site(), receiver.site());
        let (
            Instruction::Send {
                rs1,
                core: to,
                size,
            },
            Instruction::Recv {
                rd,
                core: from,
                size: expected,
            },
        ) = (send.instruction, recv.instruction)
        else {
            return Ok(false);
        };
        if (from, to) != (send.core, recv.core) || send.pass.max(recv.pass) == self.passes {
            return Ok(false);
        }
        if size != expected {
            return Err(sender.error(Violation::SizeMismatch { recv }));
        }
        let bytes = sender.memory.read(sender.address(rs1), size.into());
        let bytes = bytes.map_err(|violation| sender.error(violation))?;
        receiver
            .fill(rd, bytes)
            .map_err(|violation| receiver.error(violation))?;

        sender.clock.join(&receiver.clock);
        receiver.clock.join(&sender.clock);
        for core in [sender, receiver] {
            core.tick();
            core.advance();
        }
        self.runnable.push_back(peer);
        Ok(true)
    }

    fn sync(&mut self, at: usize, peer: usize, event: u8) -> Result<bool, ExecutionError> {
        let core = &mut self.cores[at];
        let counter = self.counters.entry((peer, event)).or_default();
        // The last wait had all that it asked for, so this must not be able to arrive before it.
        if let Some(wait) = counter.last_wait.filter(|wait| !core.clock.follows(wait)) {
            return Err(core.error(Violation::Overshoot { wait: wait.site }));
        }
        counter.count = counter.count.saturating_add(1);
        counter.clock.join(&core.clock);
        counter.last_sync = Some(core.site());
        core.tick();
        core.advance();
        self.runnable.push_back(peer);
        Ok(true)
    }

    fn wait(&mut self, at: usize, event: u8, value: u32) -> Result<bool, ExecutionError> {
        let core = &mut self.cores[at];
        let counter = self.counters.entry((at, event)).or_default();
        if counter.count < value {
            return Ok(false);
        }
        if let Some(site) = counter.last_sync.filter(|_| counter.count > value) {
            let violation = Violation::Overshoot { wait: core.site() };
            return Err(ExecutionError::At { site, violation });
        }
        core.clock.join(&counter.clock);
        counter.count = 0;
        counter.last_wait = Some(core.stamp());
        core.advance();
        Ok(true)
    }
}
