//! `kiln corpus`: making a corpus, on this machine.

use std::path::{Path, PathBuf};

use kiln_cli::interrupts::Interrupts;
use kiln_cli::terminal::{Output, note};
use kiln_cli::{config_file, corpus};
use kiln_client::{Error, Result};
use kiln_mlgo::extract::{self, Extracted};
use kiln_output::{Folder, Outcome};
use serde_json::{Value, json};

const MAX_COMMANDS_BYTES: u64 = 2 << 30;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Make a corpus from objects that were built with `-Xclang -fembed-bitcode=all`
    Extract {
        /// A build folder, a folder of plain .bc files, or a compile_commands.json
        #[arg(value_name = "BUILD_DIR")]
        build: PathBuf,
        /// The folder for the corpus
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Clang's flags for all modules, in place of their own; ThinLTO and rustc embed none
        #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
        command: Option<String>,
    },
}

impl Command {
    pub(crate) fn execute(self, output: Output) -> Result<()> {
        let Self::Extract {
            build,
            out,
            command,
        } = self;
        let bad = |error: extract::Error| Error::BadInput(error.to_string());
        let command = command.as_deref().map(corpus::command).transpose()?;
        let (root, objects) = if build.is_dir() {
            (build.clone(), extract::objects_under(&build))
        } else {
            let text = config_file::read_text(&build, MAX_COMMANDS_BYTES)?;
            let folder = Path::new(".").join(&build).with_file_name("");
            (folder, extract::objects_of_commands(&build, &text))
        };
        let objects = objects.map_err(bad)?;
        let sources = objects.iter().chain([&build]).collect();
        let folder = Folder::new(&out, "corpus extract", [extract::DESCRIPTION], sources);
        folder.check()?;
        let (mut interrupts, staging) = (Interrupts::catch()?, folder.stage()?);
        let has_thinlto = extract::has_thinlto(&objects);
        let mut interrupted = Ok(());
        let objects = objects.iter().take_while(|_| {
            interrupted = interrupts.check();
            interrupted.is_ok()
        });
        let extracted = extract::write(
            &root,
            objects,
            has_thinlto,
            command.as_deref(),
            staging.path(),
        );
        interrupted?;
        let extracted = extracted.map_err(bad)?;
        let (count, skips) = (extracted.modules.len(), skips(&extracted));
        if count == 0 {
            return Err(match skips.is_empty() {
                true => Error::file(&build, "there are no object files here; build first"),
                false => Error::file(
                    &build,
                    format!("no object gave a module: {}", skips.join(". ")),
                ),
            });
        }
        folder.commit(staging, Outcome::Succeeded)?;
        skips
            .iter()
            .for_each(|skip| note(format_args!("warning: left out {skip}")));
        let skipped = extracted.skipped.iter().flat_map(|(reason, objects)| {
            let row = |object: &PathBuf| json!({ "object": object.to_string_lossy(), "reason": reason.to_string() });
            objects.iter().map(row).collect::<Vec<_>>()
        });
        output.print(
            || json!({ "modules": extracted.modules, "skipped": skipped.collect::<Value>() }),
            || format!("{count} modules in {}", out.display()),
        )
    }
}

fn skips(extracted: &Extracted) -> Vec<String> {
    let describe = |(reason, objects): (_, &Vec<PathBuf>)| match objects.as_slice() {
        [only] => format!("{}: {reason}", only.display()),
        [first, rest @ ..] => format!("{} and {} more: {reason}", first.display(), rest.len()),
        [] => String::new(),
    };
    extracted.skipped.iter().map(describe).collect()
}
