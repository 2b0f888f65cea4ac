//! Timing a session, in rounds. Inferences that follow each other are far from independent, so a
//! comparison takes each round's median as one sample.

use std::path::Path;
use std::time::Instant;

use kiln_statistics::{quantile, quantiles};
use serde::{Deserialize, Serialize};

use super::{Rounds, Session};
use crate::process::{Message, Observer};
use crate::{Result, Spread, numbers};

/// Bounds the memory that their times take.
const MAX_INFERENCES: usize = 1_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Timing {
    /// 0 if the figures are simulated.
    pub inferences: usize,
    pub latency_ms: Latency,
    pub inferences_per_second: f64,
    /// Each round's median latency.
    pub rounds_ms: Spread,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    pub(super) fn of(milliseconds: &[f64]) -> Self {
        let [p50, p90, p99, max] = quantiles(milliseconds, [0.5, 0.9, 0.99, 1.0]);
        Self { p50, p90, p99, max }
    }
}

pub(super) fn measure(
    session: &mut dyn Session,
    samples: usize,
    rounds: Rounds,
    out: &Path,
    observer: Observer,
) -> Result<Timing> {
    let (mut all, mut medians, mut turn) = (Vec::new(), Vec::new(), 0);
    let total = rounds.warmup + rounds.repeats;
    let most = MAX_INFERENCES / rounds.repeats.max(1) as usize;
    for round in 0..total {
        observer(Message::progress("measure", round, total));
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || began.elapsed() < rounds.time && times.len() < most {
            let start = Instant::now();
            session.run(turn % samples)?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
            turn += 1;
        }
        if round >= rounds.warmup {
            medians.push(quantile(&times, 0.5));
            all.extend(times);
        }
    }
    numbers::save(&out.join("latencies_ms.npy"), &[all.len()], &all)?;
    Ok(Timing {
        inferences: all.len(),
        latency_ms: Latency::of(&all),
        inferences_per_second: 1e3 * all.len() as f64 / all.iter().sum::<f64>(),
        rounds_ms: Spread::of(medians),
    })
}
