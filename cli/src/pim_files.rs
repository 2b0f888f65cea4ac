//! Turns the models, targets and samples that a user named into the parts of a spec.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kiln_pim::CompilerLimits;
use kiln_pim_device::BUILTIN_DEVICES;
use kiln_pim_machine::target::{self, BUILTIN_NAMES};
use kiln_pim_model::zoo;
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::MAX_SHARDS;
use kiln_proto::v1::pipeline_spec::{Model, Target, Verify};
use kiln_proto::v1::{Device, Evaluation, File, MeshTarget, OnnxModel, TargetFiles, device};

use crate::values;
use kiln_client::{Error, Inputs, Result};

pub(crate) struct Files<'a> {
    pub folder: &'a Path,
    pub inputs: Inputs,
}

impl<'a> Files<'a> {
    pub(crate) fn new(folder: &'a Path) -> Self {
        Self {
            folder,
            inputs: Inputs::default(),
        }
    }

    pub(crate) fn model(&mut self, given: &Path, limits: &BTreeMap<String, u64>) -> Result<Model> {
        if let Some(name) = values::after("zoo:", given) {
            let name = values::one_of(zoo::NAMES, name).unwrap_or(name);
            if !zoo::NAMES.contains(&name) {
                let known = zoo::NAMES.join(", ");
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
        let external_names = external_files(&path, limits)?;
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

    pub(crate) fn target(&mut self, given: &Path, mesh: bool) -> Result<Target> {
        if let Some(name) = values::one_of(BUILTIN_NAMES, &given.to_string_lossy()) {
            return Ok(Target::BuiltinTarget(name.to_owned()));
        }
        let path = self.folder.join(given);
        values::require_target_file(&path, BUILTIN_NAMES)?;
        if mesh {
            let (_, config) = target::Target::load_with_mesh(&path)
                .map_err(|error| Error::BadInput(error.to_string()))?;
            // Added all the same, so that no output replaces it.
            self.inputs.add(&path)?;
            return Ok(Target::MeshTarget(MeshTarget {
                config_json: config.to_string(),
                mesh: None,
            }));
        }
        let config = Some(self.inputs.add(&path)?);
        let noc = Some(self.inputs.add(&noc_file(&path)?)?);
        Ok(Target::TargetFiles(TargetFiles { config, noc }))
    }

    pub(crate) fn device(&mut self, given: &Path) -> Result<Device> {
        let path = self.folder.join(given);
        let source = match values::one_of(BUILTIN_DEVICES, &given.to_string_lossy()) {
            Some(name) => device::Source::Builtin(name.to_owned()),
            None => {
                read_device(&path)?;
                device::Source::File(self.inputs.add(&path)?)
            }
        };
        Ok(Device {
            source: Some(source),
        })
    }

    /// The file, or whether `seeded` was given in its place.
    pub(crate) fn calibration(&mut self, given: Option<&Path>) -> Result<(Option<File>, bool)> {
        match given {
            None => Ok((None, false)),
            Some(given) if values::after("seeded", given) == Some("") => Ok((None, true)),
            Some(given) => Ok((Some(self.inputs.add(&self.folder.join(given))?), false)),
        }
    }

    pub(crate) fn evaluation(
        &mut self,
        given: Option<&Path>,
        labels: Option<&Path>,
    ) -> Result<Option<Evaluation>> {
        let Some(given) = given else {
            let needless = |labels| {
                Err(Error::file(
                    labels,
                    "labels go with --evaluate; give its samples too",
                ))
            };
            return labels.map_or(Ok(None), needless);
        };
        if let Some(labels) = labels.filter(|it| values::after("dataset:", it).is_some()) {
            return Err(Error::file(
                labels,
                "labels cannot be in a dataset; give a file on this machine",
            ));
        }
        let labels = labels.map(|labels| self.folder.join(labels));
        let dataset = values::dataset(given)?;
        Ok(Some(Evaluation {
            labels: labels
                .as_ref()
                .map(|path| self.inputs.add(path))
                .transpose()?,
            shards: match dataset {
                Some(_) => Vec::new(),
                None => self.shards(&self.folder.join(given), labels.as_deref())?,
            },
            dataset,
            step: None,
        }))
    }

    /// A file, or those in a folder, where the labels may lie too.
    fn shards(&mut self, path: &Path, labels: Option<&Path>) -> Result<Vec<File>> {
        if !path.is_dir() {
            return Ok(vec![self.inputs.add(path)?]);
        }
        let names = kiln_pim::shards_in(path).map_err(|error| Error::file(path, error))?;
        let labels = labels.and_then(|labels| labels.canonicalize().ok());
        let paths = names.into_iter().map(|name| path.join(name));
        let paths =
            Vec::from_iter(paths.filter(|it| labels.is_none() || it.canonicalize().ok() != labels));
        if !(1..=MAX_SHARDS).contains(&(paths.len() as u64)) {
            let count = paths.len();
            return Err(Error::file(
                path,
                format_args!(
                    "the folder has {count} .npy and .npz files; give from 1 to {MAX_SHARDS}"
                ),
            ));
        }
        paths.iter().map(|shard| self.inputs.add(shard)).collect()
    }

    pub(crate) fn verify(&mut self, given: &Path) -> Result<Verify> {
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

/// A device file, or the built-in device of that name.
pub fn read_device(given: &Path) -> Result<kiln_pim::Device> {
    let name = values::one_of(BUILTIN_DEVICES, &given.to_string_lossy());
    if let Some(device) = name.and_then(kiln_pim::Device::builtin) {
        return Ok(device);
    }
    if !given.exists() {
        let names = BUILTIN_DEVICES.join(", ");
        return Err(Error::file(
            given,
            format_args!("there is no such file; the built-in devices are {names}"),
        ));
    }
    Inputs::check(given)?;
    kiln_pim::Device::load(given).map_err(|error| Error::BadInput(error.to_string()))
}

/// The NoC file that a target's config names.
pub(crate) fn noc_file(config: &Path) -> Result<PathBuf> {
    target::Target::noc_path(config).map_err(|error| Error::BadInput(error.to_string()))
}

/// A model's external-data files, by their paths from its folder.
fn external_files(model: &Path, limits: &BTreeMap<String, u64>) -> Result<Vec<PathBuf>> {
    let limits = CompilerLimits::changed(limits)
        .map_err(|problem| Invalid::new("limits", problem.to_string()))?;
    kiln_pim_model::external_files(model, &limits.model)
        .map_err(|error| Error::BadInput(error.to_string()))
}
