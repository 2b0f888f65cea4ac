//! What each core does when, in the winner's steady state.

use std::ops::Range;

use kiln_pim_machine::isa::CoreId;
use serde::Serialize;

use super::Winner;
use crate::cost;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activity {
    /// Mvmuls, and adding up their results.
    Crossbar,
    Vector,
    Transfer,
}

impl Activity {
    pub(crate) const ALL: [Self; 3] = [Self::Crossbar, Self::Vector, Self::Transfer];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Crossbar => "crossbar",
            Self::Vector => "vector",
            Self::Transfer => "transfer",
        }
    }
}

pub(crate) struct ActivitySpan<'a> {
    pub activity: Activity,
    pub label: &'a str,
    /// In ns within the period.
    pub time: Range<f64>,
}

pub(crate) struct Lane<'a> {
    pub core: CoreId,
    pub stage: usize,
    /// In order of time.
    pub spans: Vec<ActivitySpan<'a>>,
}

/// One period, in which each stage works on a different sample.
pub(crate) struct Timeline<'a> {
    pub period_ns: f64,
    /// Stage by stage.
    pub lanes: Vec<Lane<'a>>,
}

impl<'a> Timeline<'a> {
    pub(crate) fn new(winner: &Winner<'a>) -> Self {
        let Winner {
            chip,
            schedule,
            realised,
            ..
        } = *winner;
        let period_ns = chip.ns(winner.cost.interval);
        let times = cost::step_times(chip, &schedule.tiling, realised).unwrap_or_default();
        let mut lanes = Vec::new();
        for ((core, times), stage) in realised
            .cores
            .iter()
            .zip(times)
            .zip(schedule.stage_of_core())
        {
            let mut whole: Vec<ActivitySpan> = Vec::new();
            for (&step, cycles) in core.steps.iter().zip(times) {
                let ((activity, label), time) = (
                    winner.describe(step),
                    chip.ns(cycles.start)..chip.ns(cycles.end),
                );
                match whole.last_mut() {
                    Some(last)
                        if (last.activity, last.label) == (activity, label)
                            && time.start <= last.time.end + 1.0 =>
                    {
                        last.time.end = time.end
                    }
                    _ => whole.push(ActivitySpan {
                        activity,
                        label,
                        time,
                    }),
                }
            }
            let mut spans: Vec<ActivitySpan> = whole
                .into_iter()
                .flat_map(|span| span.fold(period_ns))
                .collect();
            spans.sort_by(|a, b| a.time.start.total_cmp(&b.time.start));
            lanes.push(Lane {
                core: core.id,
                stage,
                spans,
            });
        }
        Self { period_ns, lanes }
    }

    /// The share of the period that the cores of `lanes` spend on an activity.
    pub(crate) fn share(&self, lanes: &[Lane], activity: Activity) -> f64 {
        let spans = lanes
            .iter()
            .flat_map(|lane| &lane.spans)
            .filter(|span| span.activity == activity);
        spans.fold(0.0, |sum, span| sum + span.time.end - span.time.start)
            / (self.period_ns * lanes.len() as f64)
    }

    pub(crate) fn utilisation(&self, lanes: &[Lane]) -> f64 {
        Activity::ALL
            .iter()
            .map(|&activity| self.share(lanes, activity))
            .sum()
    }

    pub(crate) fn stages(&self) -> impl Iterator<Item = &[Lane<'a>]> {
        self.lanes.chunk_by(|a, b| a.stage == b.stage)
    }
}

impl ActivitySpan<'_> {
    /// The span within one period: two pieces if it crosses the period's end.
    fn fold(self, period: f64) -> impl Iterator<Item = Self> {
        let start = self.time.start % period;
        let end = start + self.time.end - self.time.start;
        let pieces = [start..end.min(period), 0.0..(end - period).min(start)];
        pieces
            .into_iter()
            .filter(|time| !time.is_empty())
            .map(move |time| Self { time, ..self })
    }
}
