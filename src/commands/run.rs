//! `kiln run`: executes a compiled network on new inputs, on this machine and without the queue.

use std::path::PathBuf;

use kiln_cli::interrupts::Interrupts;
use kiln_cli::terminal::Output;
use kiln_client::{Error, Result};
use kiln_output::{NamedFiles, Outcome};
use kiln_pim::Executable;
use serde_json::json;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder that `kiln pipeline` wrote
    bundle: PathBuf,
    /// The samples: an .npy file, or an .npz for a model with several inputs
    #[arg(long, value_name = "X.npy")]
    inputs: PathBuf,
    /// The file for the outputs, with a row for each sample; an .npz for a model with several
    #[arg(long, value_name = "Y.npy")]
    out: PathBuf,
    /// Run a sample even if most of an input lies beyond the range that calibration gave it
    #[arg(long)]
    allow_saturation: bool,
}

impl Args {
    pub(crate) fn execute(self, output: Output) -> Result<()> {
        let mut interrupts = Interrupts::catch()?;
        let samples = self.run(&mut || interrupts.check())?;
        output.print(
            || json!({ "samples": samples, "out": self.out }),
            || {
                format!(
                    "the outputs of {samples} samples are in {}\n",
                    self.out.display()
                )
            },
        )
    }

    /// Returns the number of samples. It stops when `go_on` fails.
    pub(crate) fn run(&self, go_on: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        let sources = Executable::files(&self.bundle).chain([self.inputs.clone()]);
        let mut files = NamedFiles::new([self.out.clone()], &sources.collect())?;
        let mut executable =
            Executable::open(&self.bundle).map_err(|error| Error::BadInput(error.to_string()))?;
        executable.allow_saturation = self.allow_saturation;
        let (wanted, given) = (
            executable.extension(),
            self.out.extension().unwrap_or_default(),
        );
        if given != wanted && (given == "npy" || given == "npz") {
            return Err(Error::file(
                &self.out,
                format_args!("this model's outputs make an .{wanted} file; name it so"),
            ));
        }

        let mut interrupted = Ok(());
        let samples = executable.run(&self.inputs, &files.stage(0)?, &mut || {
            interrupted = go_on();
            interrupted.is_err()
        });
        interrupted?;
        let samples = samples.map_err(|error| match error {
            kiln_pim::Error::Write { source, .. } => {
                Error::file(&self.out, format_args!("cannot be written: {source}"))
            }
            error if error.is_bad_input() => Error::BadInput(error.to_string()),
            error => Error::Failed(error.to_string()),
        })?;
        go_on()?;
        files.commit(Outcome::Succeeded)?;
        Ok(samples)
    }
}
