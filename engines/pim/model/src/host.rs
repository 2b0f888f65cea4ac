//! The host's part before the chip: from a sample to the array for each input region.

use std::sync::Arc;

use kiln_pim_machine::bundle::{Interface, PREFIX_FILE};
use kiln_pim_machine::samples::Sample;

use crate::error::{Result, refuse};
use crate::import::Prefix;
use crate::{Limits, Model};

/// An interface whose prefix is ready to run. Threads may share it.
#[derive(Clone, Default)]
pub struct Host {
    pub interface: Interface,
    prefix: Option<Arc<Prefix>>,
}

impl Host {
    pub fn new(interface: Interface, limits: &Limits) -> Result<Self> {
        let load = |bytes: &Arc<[u8]>| {
            let model = Model::from_bytes(PREFIX_FILE, bytes.to_vec());
            let prefix = model
                .parse(limits)
                .and_then(|it| Prefix::load(it, &interface, limits));
            prefix.map(Arc::new).map_err(|it| it.in_model(PREFIX_FILE))
        };
        let prefix = interface.prefix.as_ref().map(load).transpose()?;
        Ok(Self { interface, prefix })
    }

    /// The arrays with these names, each an input of the model or an output of the prefix.
    pub fn feed<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        sample: &Sample,
    ) -> Result<Vec<Vec<f32>>> {
        let inputs = &self.interface.inputs;
        let computed = self.prefix.as_ref().map(|it| it.run(inputs, sample));
        let mut computed = computed.transpose()?.unwrap_or_default();
        let array = |name: &str| match inputs.iter().position(|input| input.name == name) {
            Some(index) => Ok(sample[index].clone()),
            None => match computed.remove(name) {
                Some(array) => Ok(array),
                None => refuse!(Invalid, "nothing computes the chip's input `{name}`"),
            },
        };
        names.map(array).collect()
    }

    /// The operators that the prefix applies to each sample, in order of first use.
    pub fn prefix_operators(&self) -> Vec<&str> {
        self.prefix
            .as_ref()
            .map_or_else(Vec::new, |it| it.operators())
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Interface {
            inputs, outputs, ..
        } = &self.interface;
        write!(
            f,
            "Host({inputs:?}, {:?}, {outputs:?})",
            self.prefix_operators()
        )
    }
}
