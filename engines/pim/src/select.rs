//! The first half of pass 8: the rules by which a candidate is chosen.
//!
//! They see only what is known of each candidate, and a way to lower one.

use std::fmt;

use kiln_report::figures::duration;
use serde::Serialize;

use crate::cost::CostError;

const MOST_DIAGNOSTICS: usize = 8;
const LONGEST_DIAGNOSTIC: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    LocalMemory,
    GlobalMemory,
    Crossbars,
    EventRegisters,
    Instructions,
    Weights,
    Latency,
}

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    /// The resource that ran out, if that is the cause.
    pub resource: Option<Resource>,
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn limit(resource: Resource, user: &str, needed: u64, limit: u64) -> Self {
        let what = match resource {
            Resource::LocalMemory => "bytes of local memory",
            Resource::GlobalMemory => "bytes of global memory",
            Resource::Crossbars => "crossbars",
            Resource::EventRegisters => "event registers",
            Resource::Instructions => "instructions",
            Resource::Weights => "`expanded_bytes` for its crossbars' weights",
            Resource::Latency => "ns for one sample",
        };
        Self {
            resource: Some(resource),
            message: format!("{user} needs {needed} {what}, and the limit is {limit}"),
        }
    }
}

/// What the analysis found out about a candidate. None is unknown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    /// The objective's figure under each tie order.
    pub figures: Option<[f64; 2]>,
    /// The same from the simulator. Candidates that have it are compared by it, and no others.
    pub simulated: Option<f64>,
    /// Its latency in ns, if that is over the limit. It is then not compared.
    pub too_slow: Option<f64>,
    pub convergence_proved: Option<bool>,
    pub lowering_supported: Option<bool>,
}

impl Facts {
    /// The figures of an eligible candidate, or why it is not.
    pub(crate) fn eligibility(&self) -> Result<[f64; 2], &'static str> {
        match *self {
            Self { figures: None, .. } => Err("its cost is not available"),
            Self {
                convergence_proved: None | Some(false),
                ..
            } => Err("its convergence is not proved"),
            Self {
                lowering_supported: None | Some(false),
                ..
            } => Err("its lowering is not known to be supported"),
            Self {
                figures: Some(figures),
                ..
            } => Ok(figures),
        }
    }
}

pub(crate) enum Failure {
    Realisation(CostError),
    Lowering(Vec<Diagnostic>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AttemptStatus {
    Lowered,
    ResourceLimit,
    SystemicOrUnclassifiedError,
    RealizationFailed,
}

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub candidate: usize,
    pub status: AttemptStatus,
    pub diagnostics: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NoCandidates,
    /// All are over the limit on latency.
    TooSlow {
        lowest_ns: f64,
    },
    /// A candidate that is not eligible, and why.
    IncompleteCosts(usize, &'static str),
    /// Each candidate's reason.
    AllHitLimits(Vec<(usize, String)>),
    LoweringFailed(usize, String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCandidates => write!(f, "the search found no candidate"),
            Self::TooSlow { lowest_ns } => write!(
                f,
                "the lowest latency that the search found is {}; raise --max-latency",
                duration(*lowest_ns)
            ),
            Self::IncompleteCosts(candidate, why) => write!(
                f,
                "the candidates cannot be compared, because of candidate {candidate}: {why}"
            ),
            Self::AllHitLimits(reasons) => {
                write!(
                    f,
                    "no candidate fits the target; raise the limit that they hit"
                )?;
                reasons.iter().try_for_each(|(candidate, reason)| {
                    write!(f, "\n  candidate {candidate}: {reason}")
                })
            }
            Self::LoweringFailed(candidate, reason) => {
                write!(f, "lowering candidate {candidate} failed: {reason}")
            }
        }
    }
}

pub(crate) struct Selection<T> {
    /// The winner and what lowering made of it.
    pub outcome: Result<(usize, T), Refusal>,
    pub attempts: Vec<Attempt>,
    pub comparison_skipped: bool,
}

/// `candidates` are distinct. A later one wins only if it is better by the fraction `margin`.
pub(crate) fn select<T>(
    candidates: &[Facts],
    margin: f64,
    lower: impl FnMut(usize) -> Result<T, Failure>,
) -> Selection<T> {
    let comparison_skipped = candidates.len() == 1;
    let compared = Vec::from_iter(
        candidates
            .iter()
            .enumerate()
            .filter(|(_, it)| it.too_slow.is_none()),
    );
    let eligible = match *compared {
        [] => Err((candidates
            .iter()
            .filter_map(|it| it.too_slow)
            .reduce(f64::min))
        .map_or(Refusal::NoCandidates, |lowest_ns| Refusal::TooSlow {
            lowest_ns,
        })),
        [_] if comparison_skipped => Ok(vec![(0, [0.0; 2])]),
        _ => {
            let entry = |(index, facts): (usize, &Facts)| match facts.eligibility() {
                Ok(figures) => Ok((index, figures)),
                Err(why) => Err(Refusal::IncompleteCosts(index, why)),
            };
            compared.into_iter().map(entry).collect()
        }
    };
    let simulated = |(index, facts): (usize, &Facts)| Some((index, [facts.simulated?; 2]));
    let simulated = Vec::from_iter(candidates.iter().enumerate().filter_map(simulated));
    let eligible = eligible.map(|all| if simulated.is_empty() { all } else { simulated });
    let mut attempts = Vec::new();
    let outcome = eligible.and_then(|eligible| lower_best(eligible, margin, lower, &mut attempts));
    Selection {
        outcome,
        attempts,
        comparison_skipped,
    }
}

fn lower_best<T>(
    mut eligible: Vec<(usize, [f64; 2])>,
    margin: f64,
    mut lower: impl FnMut(usize) -> Result<T, Failure>,
    attempts: &mut Vec<Attempt>,
) -> Result<(usize, T), Refusal> {
    let displaces = |new: [f64; 2], old: [f64; 2]| {
        new.iter()
            .zip(old)
            .all(|(&new, old)| new < old && new <= old * (1.0 - margin))
    };
    let mut reasons = Vec::new();
    while let Some((candidate, _)) = eligible.iter().copied().reduce(|best, next| {
        if displaces(next.1, best.1) {
            next
        } else {
            best
        }
    }) {
        let (status, messages) = match lower(candidate) {
            Ok(lowered) => {
                attempts.push(Attempt {
                    candidate,
                    status: AttemptStatus::Lowered,
                    diagnostics: Vec::new(),
                });
                return Ok((candidate, lowered));
            }
            Err(failure) => classify(failure),
        };
        let shorten = |message: String| message.chars().take(LONGEST_DIAGNOSTIC).collect();
        let diagnostics: Vec<String> = messages
            .into_iter()
            .take(MOST_DIAGNOSTICS)
            .map(shorten)
            .collect();
        let reason = diagnostics
            .first()
            .map_or("there is no diagnostic", String::as_str)
            .to_owned();
        attempts.push(Attempt {
            candidate,
            status,
            diagnostics,
        });
        // Trying another candidate after any other failure would hide a bug.
        if status != AttemptStatus::ResourceLimit {
            return Err(Refusal::LoweringFailed(candidate, reason));
        }
        reasons.push((candidate, reason));
        eligible.retain(|&(other, _)| other != candidate);
    }
    reasons.sort();
    Err(Refusal::AllHitLimits(reasons))
}

/// The failure's status, and its messages with the errors before the limits.
fn classify(failure: Failure) -> (AttemptStatus, Vec<String>) {
    match failure {
        Failure::Realisation(error) => (AttemptStatus::RealizationFailed, vec![error.to_string()]),
        Failure::Lowering(mut diagnostics) => {
            diagnostics.sort_by_key(|diagnostic| diagnostic.resource.is_some());
            let only_limits = diagnostics
                .first()
                .is_some_and(|first| first.resource.is_some());
            let status = if only_limits {
                AttemptStatus::ResourceLimit
            } else {
                AttemptStatus::SystemicOrUnclassifiedError
            };
            (
                status,
                diagnostics
                    .into_iter()
                    .map(|diagnostic| diagnostic.message)
                    .collect(),
            )
        }
    }
}

#[cfg(test)]
mod tests;
