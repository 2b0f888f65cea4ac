//! A timeline in Chrome's trace format, which Perfetto opens.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{InstructionSpan, Timeline};
use crate::isa::Program;

impl Timeline {
    /// Each core is a process, with as many threads as it has instructions under way at once.
    pub fn write_trace(&self, program: &Program, mut file: impl Write) -> io::Result<()> {
        let mut before = r#"{"displayTimeUnit":"ns","traceEvents":["#;
        let mut emit = |event: Value| {
            let separator = std::mem::replace(&mut before, ",");
            writeln!(file, "{separator}{event}")
        };
        // Perfetto reserves id 0, and takes a thread with its process's id for the main one.
        let mut first_thread = self.tracks.len() + 1;
        for (pid, (track, core)) in (1..).zip(self.tracks.iter().zip(&program.cores)) {
            let name = format!("core {}", track.core.0);
            emit(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}))?;
            let mut lanes = Lanes::default();
            for span in &track.spans {
                let instruction = &core.instructions[span.index];
                let tid = first_thread + lanes.place(span);
                let facts = json!({"instruction": instruction.to_string(), "index": span.index, "pass": span.pass});
                let parts = [
                    ("blocked", span.start_ns, span.blocked_until_ns),
                    (instruction.mnemonic(), span.blocked_until_ns, span.end_ns),
                ];
                for (name, start, end) in parts {
                    // Whole ns, so that rounding cannot make neighbours overlap.
                    let (start, length) = (start.round(), end.round() - start.round());
                    if length > 0.0 {
                        emit(
                            json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": start / 1e3, "dur": length / 1e3, "args": facts}),
                        )?;
                    }
                }
            }
            first_thread += lanes.free_from.len();
        }
        writeln!(file, "]}}")?;
        file.flush()
    }
}

/// Rows in which no two spans overlap.
#[derive(Default)]
struct Lanes {
    free_from: Vec<f64>,
}

impl Lanes {
    fn place(&mut self, span: &InstructionSpan) -> usize {
        let free = self.free_from.iter().position(|&ns| ns <= span.start_ns);
        let lane = free.unwrap_or_else(|| {
            self.free_from.push(0.0);
            self.free_from.len() - 1
        });
        self.free_from[lane] = span.end_ns;
        lane
    }
}
