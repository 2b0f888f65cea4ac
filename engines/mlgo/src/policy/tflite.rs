//! Policies that MLGO saved as TFLite: a network from one site's features to its decision.

mod file;
mod operators;

use serde::Deserialize;

use super::PolicyError;
use crate::sites::Site;
use operators::Operator;

/// TF-Agents puts it before the name of each input.
const PREFIX: &str = "action_";
/// Inputs of every TF-Agents policy, which clang leaves at 0.
const TIME_STEP: [&str; 3] = ["step_type", "reward", "discount"];
const DECISION: &str = "inlining_decision";

pub(super) struct Network {
    /// The tensor that each feature goes to.
    features: Vec<(String, usize)>,
    tensors: Vec<Tensor>,
    operators: Vec<Operator>,
    output: usize,
    output_name: String,
}

/// Values of all types are held as doubles, which have room for a feature and for any float.
#[derive(Clone)]
struct Tensor {
    is_float: bool,
    shape: Vec<usize>,
    /// A constant's, or zeros.
    values: Vec<f64>,
}

#[derive(Deserialize)]
struct Output {
    logging_name: String,
    tensor_spec: TensorSpec,
}

#[derive(Deserialize)]
struct TensorSpec {
    name: String,
    port: u32,
}

impl Network {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        let mut network = file::read(bytes)?;
        for (name, _) in &mut network.features {
            let bare = name.split(':').next().unwrap_or(name);
            *name = bare.strip_prefix(PREFIX).unwrap_or(bare).to_owned();
        }
        (network.features).retain(|(name, _)| !TIME_STEP.contains(&name.as_str()));
        let is_single = |tensor: usize| network.tensors[tensor].values.len() == 1;
        let vectors = network.features.iter().filter(|(_, at)| !is_single(*at));
        let vectors = Vec::from_iter(vectors.map(|(name, _)| name.escape_debug().to_string()));
        if !vectors.is_empty() {
            return Err(PolicyError(format!(
                "the policy needs {}, and a stock clang gives only single numbers",
                vectors.join(", ")
            )));
        }
        if !is_single(network.output) || network.tensors[network.output].is_float {
            let problem = "its output is not one integer, as an inlining decision is";
            return Err(PolicyError(problem.to_owned()));
        }
        (network.operators.iter()).try_for_each(|operator| operator.check(&network.tensors))?;
        Ok(network)
    }

    /// The first entry of `output_spec.json` says what the policy decides, and in which tensor.
    pub(super) fn check_outputs(&self, spec: &[u8]) -> Result<(), PolicyError> {
        let bad = |problem: String| PolicyError(format!("its output_spec.json {problem}"));
        let text = kiln_config_reader::decode(spec).unwrap_or_default();
        let outputs: Vec<Output> =
            serde_json::from_str(&text).map_err(|error| bad(format!("is damaged: {error}")))?;
        let first = outputs.first().ok_or_else(|| bad("is empty".into()))?;
        let tensor = format!("{}:{}", first.tensor_spec.name, first.tensor_spec.port);
        match first.logging_name.as_str() {
            DECISION if tensor == self.output_name => Ok(()),
            DECISION => Err(bad(format!(
                "names the tensor {tensor:?}, but the model gives {:?}",
                self.output_name
            ))),
            other => Err(bad(format!("is for {other:?}, and not for {DECISION}"))),
        }
    }

    pub(super) fn features(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn decide(&self, site: Site) -> bool {
        let mut computed = vec![None; self.tensors.len()];
        for (name, tensor) in &self.features {
            computed[*tensor] = Some(vec![site.get(name) as f64]);
        }
        for operator in &self.operators {
            let values = |at: usize| computed[at].as_deref().unwrap_or(&self.tensors[at].values);
            computed[operator.output] = Some(operator.run(&self.tensors, values));
        }
        let constant = &self.tensors[self.output].values;
        computed[self.output].as_ref().unwrap_or(constant)[0] != 0.0
    }
}
