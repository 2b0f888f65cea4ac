//! What each core's units were doing, over a pass or one steady-state period.

use std::ops::Range;

use serde::Serialize;

use super::issue::{CorePipeline, Entry};
use super::time::Time;
use crate::isa::{CoreId, Program};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Timeline {
    /// Times run from 0 to this: the latency, or the interval.
    pub duration_ns: f64,
    /// In the order of the program's cores.
    pub tracks: Vec<Track>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Track {
    pub core: CoreId,
    /// By start. They overlap only if `rob_size` is above 1. Scalar instructions, and the cycles
    /// around each body, are the gaps.
    pub spans: Vec<InstructionSpan>,
}

/// The body of one instruction, cut off at the timeline's ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct InstructionSpan {
    /// The instruction's index in the core's stream. Its `unit()` and `mnemonic()` say what it is.
    pub index: usize,
    /// The core's pass, which is also the sample that it is working on.
    pub pass: usize,
    pub start_ns: f64,
    /// Until this time a `send`, `recv` or `wait` was waiting for its peer. Else it is the start.
    pub blocked_until_ns: f64,
    pub end_ns: f64,
}

pub(super) struct Recorder {
    pub window: Range<Time>,
    spans: Vec<Vec<InstructionSpan>>,
}

impl Recorder {
    pub(crate) fn new(window: Range<Time>, cores: usize) -> Self {
        let spans = vec![Vec::new(); cores];
        Self { window, spans }
    }

    pub(crate) fn step(&mut self, at: usize, entry: &Entry, end: Time) {
        self.add(
            at,
            entry.step.index,
            entry.pass,
            [entry.start, entry.met, end],
        );
    }

    /// Records the instructions that were folded into the lead of step number `before`.
    pub(crate) fn lead(&mut self, at: usize, core: &CorePipeline, before: usize, from: Time) {
        let (steps, folded) = (&core.plan.steps, &core.plan.folded);
        let first = steps[..before].last().map_or(0, |step| step.index);
        let end = steps.get(before).map_or(usize::MAX, |step| step.index);
        let onwards = &folded[folded.partition_point(|it| it.index < first)..];
        for it in onwards.iter().take_while(|it| it.index < end) {
            self.add(
                at,
                it.index,
                core.pass,
                [it.start, it.start, it.end].map(|time| from + time),
            );
        }
    }

    fn add(&mut self, at: usize, index: usize, pass: usize, times: [Time; 3]) {
        let Range { start, end } = self.window;
        if times[0] < end && times[2] > start {
            let [start_ns, blocked_until_ns, end_ns] = times.map(|it| (it.min(end) - start).ns());
            self.spans[at].push(InstructionSpan {
                index,
                pass,
                start_ns,
                blocked_until_ns,
                end_ns,
            });
        }
    }

    pub(crate) fn finish(self, program: &Program) -> Timeline {
        let tracks = program
            .cores
            .iter()
            .zip(self.spans)
            .map(|(core, mut spans)| {
                spans.sort_by(|a, b| a.start_ns.total_cmp(&b.start_ns));
                Track {
                    core: core.core,
                    spans,
                }
            });
        Timeline {
            tracks: tracks.collect(),
            duration_ns: (self.window.end - self.window.start).ns(),
        }
    }
}
