//! The rules of a `tool` spec.

use std::path::Path;

use super::Input;
use crate::files::check_places;
use crate::v1::ToolSpec;
use crate::validate::{self, ensure};
use crate::{FileKind, Invalid};

/// Linux's limit on one argument.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;

impl ToolSpec {
    pub fn is_benchmark(&self) -> bool {
        !self.benchmark.is_empty()
    }

    pub(super) fn all_inputs(&self) -> Result<Vec<Input>, Invalid> {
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

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        validate::word("tool", &self.tool)?;
        let problem = "must be the name that workers know the program by, not a path";
        ensure(!self.tool.contains('/'), "tool", problem)?;
        let passable = |arg: &String| !arg.contains('\0') && arg.len() < MAX_ARGUMENT_BYTES;
        ensure(
            self.args.iter().all(passable),
            "args",
            "must each be under 128 KiB, without NUL",
        )?;
        self.all_inputs()?;
        self.outputs
            .iter()
            .try_for_each(|path| validate::relative_path("outputs", path))?;
        if !self.metrics.is_empty() {
            validate::relative_path("metrics", &self.metrics)?;
        }
        validate::text("benchmark", &self.benchmark)?;
        super::check_repeats(self.warmup, self.repeats)
    }
}
