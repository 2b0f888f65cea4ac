//! The `tool` kind.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::benchmark::{Machine, Quartiles, check_repeats};
use crate::files::check_places;
use crate::v1::ToolSpec;
use crate::validate::{self, ensure};
use crate::{FileKind, Input, Invalid, JobKind, Spec};

/// Linux's limit on one argument.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;

impl Spec for ToolSpec {
    type Summary = Summary;

    const CONFINED: bool = true;
    const MEASURES: bool = true;

    /// Nothing is known of what the program depends on.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn tools(&self) -> Vec<&str> {
        vec![&self.tool]
    }

    fn outputs(&self) -> Vec<&str> {
        self.outputs.iter().map(String::as_str).collect()
    }

    fn producer(&self) -> String {
        format!("{} {}", Self::NAME, self.tool)
    }

    fn is_benchmark(&self) -> bool {
        !self.benchmark.is_empty()
    }

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        check_places(
            "inputs",
            self.inputs.iter().map(|file| Path::new(&file.name)),
        )?;
        let mut inputs = Vec::new();
        for file in &self.inputs {
            if let FileKind::Regular { blob, .. } =
                file.kind().map_err(|error| error.within("inputs"))?
            {
                let path = file.name.clone().into();
                inputs.push(Input { path, blob });
            }
        }
        Ok(inputs)
    }

    fn validate(&self) -> Result<(), Invalid> {
        validate::word("tool", &self.tool)?;
        let problem = "must be the name that workers know the program by, not a path";
        ensure(!self.tool.contains('/'), "tool", problem)?;
        let passable = |arg: &String| !arg.contains('\0') && arg.len() < MAX_ARGUMENT_BYTES;
        ensure(
            self.args.iter().all(passable),
            "args",
            "must each be under 128 KiB, without NUL",
        )?;
        let is_name = |name: &String| !name.is_empty() && !name.contains('=');
        ensure(
            self.env.keys().all(is_name),
            "env",
            "must have names, without =",
        )?;
        let mut pairs = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let problem = "must each be under 128 KiB, without NUL";
        ensure(pairs.all(|pair| passable(&pair)), "env", problem)?;
        self.inputs()?;
        self.outputs
            .iter()
            .try_for_each(|path| validate::relative_path("outputs", path))?;
        if !self.metrics.is_empty() {
            validate::relative_path("metrics", &self.metrics)?;
        }
        validate::text("benchmark", &self.benchmark)?;
        check_repeats(self.warmup, self.repeats)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub tool: String,
    /// The name of its series in the history, if it is a benchmark.
    pub benchmark: Option<String>,
    pub versions: BTreeMap<String, String>,
    /// Its time, and the metrics that say which way is better.
    pub figures: BTreeMap<String, Figure>,
    /// As its last run wrote them.
    pub metrics: Map<String, Value>,
    pub machine: Machine,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    #[serde(flatten)]
    pub values: Quartiles,
    pub unit: String,
}
