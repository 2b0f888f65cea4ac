//! From a spec's target and device to the compiler's.

use std::path::Path;

use kiln_config_reader::Format;
use kiln_pim::{Device, Labels, Options, Target};
use kiln_pim_device::BUILTIN_DEVICES;
use kiln_pim_machine::target::{BUILTIN_NAMES, Loaded, Mesh};
use kiln_proto::Invalid;
use kiln_proto::kinds::pipeline::PipelineFile;
use kiln_proto::v1::device::Source;
use kiln_proto::v1::{self, Failure, FailureClass, PipelineSpec, pipeline_spec};
use serde_json::Value;

use super::{Compiler, options};
use crate::context::Context;

impl Compiler<'_> {
    pub(super) fn target(&self, spec: &PipelineSpec) -> Result<Loaded, Failure> {
        let loaded = match spec
            .target
            .as_ref()
            .ok_or_else(|| Invalid::missing("target"))?
        {
            pipeline_spec::Target::BuiltinTarget(name) => return Ok(builtin_target(name)?),
            pipeline_spec::Target::TargetFiles(files) => {
                let config = self.path(PipelineFile::Target, files.config.as_ref())?;
                Target::load_files(&config, &self.path(PipelineFile::Noc, files.noc.as_ref())?)
            }
            pipeline_spec::Target::MeshTarget(target) => Target::from_json(
                &config(&target.config_json)?,
                mesh(target.mesh.unwrap_or_default()),
            ),
            pipeline_spec::Target::TableTarget(target) => {
                let noc = self.path(PipelineFile::Noc, target.noc.as_ref())?;
                Target::from_json_with_table(&config(&target.config_json)?, &noc)
            }
        };
        let Loaded { target, warnings } =
            loaded.map_err(|error| Failure::new(FailureClass::BadInput, self.for_user(error)))?;
        let warnings = Vec::from_iter(warnings.into_iter().map(|it| self.for_user(it)));
        warnings.iter().for_each(|it| self.warn(it));
        Ok(Loaded { target, warnings })
    }

    /// `warnings` are those of the target.
    pub(super) fn options(
        &self,
        spec: &PipelineSpec,
        warnings: Vec<String>,
    ) -> Result<Options, Failure> {
        let target = match &spec.target {
            _ if !spec.target_name.is_empty() => Some(spec.target_name.clone()),
            Some(pipeline_spec::Target::BuiltinTarget(name)) => Some(name.clone()),
            Some(pipeline_spec::Target::TargetFiles(files)) => {
                files.config.as_ref().map(|it| it.name.clone())
            }
            _ => None,
        };
        let name = match spec.device.as_ref().and_then(|it| it.source.as_ref()) {
            Some(Source::Builtin(name)) => Some(name.clone()),
            Some(Source::File(file)) => Some(file.name.clone()),
            _ => None,
        };
        Ok(Options {
            device: device(spec.device.as_ref(), &self.inputs, self.context)?,
            labels: Labels {
                model: match &spec.model {
                    Some(pipeline_spec::Model::Onnx(onnx)) => onnx.file.clone().map(|it| it.name),
                    _ => None,
                },
                target,
                device: name,
                warnings,
            },
            ..options::of(spec.options.clone().unwrap_or_default())?
        })
    }
}

/// `inputs` is the folder that holds the spec's files.
pub(crate) fn device(
    given: Option<&v1::Device>,
    inputs: &Path,
    context: &Context,
) -> Result<Device, Failure> {
    let read = match given.and_then(|it| it.source.as_ref()) {
        None => return Ok(Device::default()),
        Some(Source::Builtin(name)) => {
            return Ok(Device::builtin(name)
                .ok_or_else(|| not_built_in("the device", name, BUILTIN_DEVICES))?);
        }
        Some(Source::File(file)) => {
            Device::load(&inputs.join(PipelineFile::Device.locate(Some(file))?.path))
        }
        Some(Source::SettingsJson(json)) => Device::parse("the device", json, Format::Json),
    };
    read.map_err(|error| Failure::new(FailureClass::BadInput, context.for_user(error, inputs)))
}

pub(crate) fn builtin_target(name: &str) -> Result<Loaded, Invalid> {
    let target =
        Target::builtin(name).ok_or_else(|| not_built_in("the target", name, BUILTIN_NAMES))?;
    Ok(Loaded {
        target,
        warnings: Vec::new(),
    })
}

fn not_built_in(what: &str, name: &str, known: &[&str]) -> Invalid {
    Invalid::new(
        what,
        format!("`{name}` is not built in; choose from {}", known.join(", ")),
    )
}

fn config(json: &str) -> Result<Value, Invalid> {
    serde_json::from_str(json)
        .map_err(|error| Invalid::new("the target's config", format!("is not valid JSON: {error}")))
}

fn mesh(given: v1::Mesh) -> Mesh {
    let usual = Mesh::default();
    Mesh {
        base_ns: given.base_ns.unwrap_or(usual.base_ns),
        hop_ns: given.hop_ns.unwrap_or(usual.hop_ns),
        memory_ns: given.memory_ns.unwrap_or(usual.memory_ns),
        flit_pj: given.flit_pj.unwrap_or(usual.flit_pj),
    }
}

/// With its defaults filled in, so that writing one out does not change a cache key.
pub(crate) fn spelled_out(given: v1::Mesh) -> v1::Mesh {
    let mesh = mesh(given);
    v1::Mesh {
        base_ns: Some(mesh.base_ns),
        hop_ns: Some(mesh.hop_ns),
        memory_ns: Some(mesh.memory_ns),
        flit_pj: Some(mesh.flit_pj),
    }
}
