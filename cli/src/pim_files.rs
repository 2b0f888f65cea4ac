//! Turns the models, targets and samples that a user named into the parts of a spec.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kiln_proto::v1::pipeline_spec::{Model, Target, Verify};
use kiln_proto::v1::{File, OnnxModel, TargetFiles};

use crate::formats::Formats;
use crate::values;
use kiln_client::{Error, Inputs, Result};

pub struct Files<'a> {
    pub folder: &'a Path,
    pub formats: &'a Formats,
    pub inputs: Inputs,
}

impl<'a> Files<'a> {
    pub fn new(folder: &'a Path, formats: &'a Formats) -> Self {
        Self {
            folder,
            formats,
            inputs: Inputs::default(),
        }
    }

    pub fn model(&mut self, given: &Path, limits: &BTreeMap<String, u64>) -> Result<Model> {
        if let Some(name) = values::after("zoo:", given) {
            let name = values::one_of(self.formats.zoo, name).unwrap_or(name);
            if !self.formats.zoo.contains(&name) {
                let known = self.formats.zoo.join(", ");
                return Err(Error::file(
                    given,
                    format_args!("the zoo has no such network; choose from {known}"),
                ));
            }
            return Ok(Model::Zoo(name.to_owned()));
        }
        let path = self.folder.join(given);
        Inputs::check(&path)?;
        // This refuses a model that is over its limit, so it comes before any hashing.
        let external_names = (self.formats.external_data)(&path, limits)?;
        let file = Some(self.inputs.add(&path)?);
        let beside = |name: PathBuf| {
            self.inputs
                .add_as(&path.with_file_name(&name), &name.to_string_lossy())
        };
        let external_data = external_names.into_iter().map(beside);
        Ok(Model::Onnx(OnnxModel {
            file,
            external_data: external_data.collect::<Result<_>>()?,
        }))
    }

    pub fn target(&mut self, given: &Path) -> Result<Target> {
        if let Some(name) = values::one_of(self.formats.builtin_targets, &given.to_string_lossy()) {
            return Ok(Target::BuiltinTarget(name.to_owned()));
        }
        let path = self.folder.join(given);
        values::require_target_file(&path, self.formats.builtin_targets)?;
        let config = Some(self.inputs.add(&path)?);
        let noc = Some(self.inputs.add(&(self.formats.noc_file)(&path)?)?);
        Ok(Target::TargetFiles(TargetFiles { config, noc }))
    }

    /// The file, or whether `seeded` was given in its place.
    pub fn calibration(&mut self, given: Option<&Path>) -> Result<(Option<File>, bool)> {
        match given {
            None => Ok((None, false)),
            Some(given) if values::after("seeded", given) == Some("") => Ok((None, true)),
            Some(given) => Ok((Some(self.inputs.add(&self.folder.join(given))?), false)),
        }
    }

    pub fn verify(&mut self, given: &Path) -> Result<Verify> {
        match values::after("seeded:", given) {
            Some(count) => count
                .parse()
                .map(Verify::VerifySeeded)
                .map_err(|_| Error::file(given, "write the number of samples, as in seeded:4")),
            None => self
                .inputs
                .add(&self.folder.join(given))
                .map(Verify::VerifySamples),
        }
    }
}
