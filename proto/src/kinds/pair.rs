//! The `pair` kind.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::benchmark::Machine;
use crate::v1::pair_side::Benchmark;
use crate::v1::{Comparison, JobSpec, PairSide, PairSpec};
use crate::validate::{self, ensure};
use crate::{Input, Invalid, Spec, time};

/// The names of the sides, and of the folders that hold their inputs and outputs.
pub const SIDES: [&str; 2] = ["a", "b"];
pub const MARKDOWN_FILE: &str = "comparison.md";
const DEFAULT_BUDGET: Duration = Duration::from_secs(5 * 60);

impl PairSpec {
    pub fn sides(&self) -> Result<[&Benchmark; 2], Invalid> {
        let [a, b] = [&self.a, &self.b].map(|side| side.as_ref()?.benchmark.as_ref());
        let [no_a, no_b] = SIDES.map(Invalid::missing);
        Ok([a.ok_or(no_a)?, b.ok_or(no_b)?])
    }

    pub fn time_budget(&self) -> Duration {
        (self.budget).map_or(DEFAULT_BUDGET, |given| time::from_wire(Some(given)))
    }
}

impl TryFrom<JobSpec> for PairSide {
    type Error = Invalid;

    fn try_from(spec: JobSpec) -> Result<Self, Invalid> {
        use crate::v1::job_spec::Kind;
        let benchmark = Some(match spec.kind {
            Some(Kind::Model(spec)) => Benchmark::Model(*spec),
            Some(Kind::Rollout(spec)) => Benchmark::Rollout(*spec),
            Some(Kind::Tool(spec)) => Benchmark::Tool(*spec),
            _ => {
                return Err(Invalid::new(
                    "a side",
                    "must be a model, a rollout or a tool",
                ));
            }
        });
        Ok(Self { benchmark })
    }
}

macro_rules! ask {
    ($side:expr, $question:ident) => {
        match $side {
            Benchmark::Model(spec) => spec.$question(),
            Benchmark::Rollout(spec) => spec.$question(),
            Benchmark::Tool(spec) => spec.$question(),
        }
    };
}

impl Spec for PairSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const MEASURES: bool = true;

    /// Timings are never cached.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn tools(&self) -> Vec<&str> {
        let sides = self.sides().into_iter().flatten();
        sides.flat_map(|side| ask!(side, tools)).collect()
    }

    fn outputs(&self) -> Vec<&str> {
        [&SIDES[..], &[MARKDOWN_FILE]].concat()
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let mut all = Vec::new();
        for (name, side) in SIDES.into_iter().zip(self.sides()?) {
            let own = ask!(side, inputs).map_err(|error| error.within(name))?;
            all.extend(own.into_iter().map(|input| Input {
                path: Path::new(name).join(input.path),
                ..input
            }));
        }
        Ok(all)
    }

    fn validate(&self) -> Result<(), Invalid> {
        for (name, side) in SIDES.into_iter().zip(self.sides()?) {
            ask!(side, validate).map_err(|error| error.within(name))?;
        }
        validate::duration("budget", self.budget, 30)?;
        ensure(!self.time_budget().is_zero(), "budget", "must be above 0")?;
        self.rules.iter().try_for_each(|rules| rules.validate())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub comparison: Comparison,
    /// In each, both sides ran once.
    pub turns: usize,
    /// What those took.
    pub seconds: f64,
    pub machine: Machine,
}
