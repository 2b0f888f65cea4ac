//! The search for smaller code: a hill climb that overrules a policy.
//!
//! One compile tries many moves, which bear on different functions. The sizes of those functions
//! then tell what each move gained, and a further compile makes the good ones together.

mod moves;
mod trial;
mod verdicts;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::Error;
pub(crate) use moves::{Move, Moves};
pub(crate) use trial::{Run, Runner};
pub(crate) use verdicts::{Verdict, judge};

/// How many trials look for good moves before those are made.
const TRIALS_IN_A_ROUND: u32 = 4;
/// Shares of a byte are only rounding.
pub(crate) const LEAST_GAIN: f64 = 0.01;

/// Where a search stands. A later one can go on from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Those of the smallest object so far.
    pub answers: Vec<bool>,
    /// The ids of the moves that are known to gain nothing.
    pub tried: BTreeSet<u64>,
}

/// Returns `best` itself unless a trial is smaller. It stops when the session has made `most_runs`,
/// or no move is left. `on_run` is given the number of each run as it starts.
pub(crate) fn shrink(
    runner: &mut Runner,
    mut best: Run,
    tried: &mut BTreeSet<u64>,
    most_runs: u32,
    on_run: impl Fn(u32),
) -> Result<Run, Error> {
    loop {
        let mut moves = Moves::of(&best, |change| change.promise);
        moves.retain(|change| !tried.contains(&change.id));
        let (mut gains, mut smallest, mut trials) = (Vec::new(), None::<Run>, 0);
        // The last run is left for making the good moves.
        while runner.runs() + 1 < most_runs && (trials < TRIALS_IN_A_ROUND || gains.is_empty()) {
            let chosen = moves.take_independent();
            if chosen.is_empty() {
                break;
            }
            on_run(runner.runs() + 1);
            trials += 1;
            tried.extend(chosen.iter().map(|change| change.id));
            if let Some(trial) = runner.try_moves(&best, &chosen)? {
                let verdicts = judge(&best, &trial, chosen).into_iter();
                gains.extend(verdicts.filter(|verdict| verdict.growth < -LEAST_GAIN));
                keep_smaller(&mut smallest, trial.run);
            }
        }
        if !gains.is_empty() {
            on_run(runner.runs() + 1);
            let (made, waiting) = compatible(gains);
            if let Some(trial) = runner.try_moves(&best, &made)? {
                if trial.run.is_smaller_than(&best) {
                    for change in waiting {
                        tried.remove(&change.id);
                    }
                }
                keep_smaller(&mut smallest, trial.run);
            }
        }
        match smallest {
            Some(run) if run.is_smaller_than(&best) => best = run,
            Some(_) => {}
            None if trials > 0 => {}
            None => return Ok(best),
        }
    }
}

fn keep_smaller(smallest: &mut Option<Run>, run: Run) {
    if smallest
        .as_ref()
        .is_none_or(|other| run.is_smaller_than(other))
    {
        *smallest = Some(run);
    }
}

/// The best moves that changed different functions, and the others.
fn compatible(mut gains: Vec<Verdict>) -> (Vec<Move>, Vec<Move>) {
    gains.sort_by(|a, b| a.growth.total_cmp(&b.growth));
    let (mut changed, mut made, mut waiting) = (HashSet::new(), Vec::new(), Vec::new());
    for verdict in gains {
        if verdict.functions.iter().any(|name| changed.contains(name)) {
            waiting.extend(verdict.moves);
        } else {
            changed.extend(verdict.functions);
            made.extend(verdict.moves);
        }
    }
    (made, waiting)
}
