//! Runs a benchmark's engine in a confined process of its own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kiln_bench::process::{Message, Task};
use kiln_proto::v1::{Failure, FailureClass, LogLevel};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::program::{Program, with_machine_facts};
use super::record::Record;
use crate::confine::Confinement;
use crate::context::Context;
use crate::failures::disk;
use crate::messages;
use crate::tools::Tool;

const THIS_PROGRAM: &str = "/proc/self/exe";

pub(crate) struct Engine {
    command: Command,
    confinement: Confinement,
}

pub(crate) struct Finished<T> {
    pub report: T,
    pub peak_memory_bytes: u64,
}

pub(crate) fn failure(error: kiln_bench::Error) -> Failure {
    let class = match error {
        kiln_bench::Error::BadInput(_) => FailureClass::BadInput,
        kiln_bench::Error::Engine(_) => FailureClass::Deterministic,
        kiln_bench::Error::Storage(_) => FailureClass::Storage,
    };
    Failure::new(class, error)
}

pub(crate) fn require<'a>(context: &'a Context, name: &str) -> Result<&'a Tool, Failure> {
    let tool = context.toolbox.require(name);
    tool.map_err(|lack| Failure::new(FailureClass::BadInput, lack))
}

/// A new folder in the job's scratch space.
pub(crate) fn folder(context: &Context, name: &str) -> Result<PathBuf, Failure> {
    let folder = context.outputs().with_file_name(name);
    fs::create_dir_all(&folder).map_err(disk)?;
    Ok(folder)
}

impl Engine {
    /// One of those that are built in.
    pub(crate) fn own(context: &Context) -> Result<Self, Failure> {
        let mut command = Command::new(THIS_PROGRAM);
        command
            .arg0("kiln")
            .args([messages::SUBCOMMAND, messages::ENGINE]);
        // ONNX Runtime's official builds report to their maker otherwise.
        command.env("ORT_DISABLE_TELEMETRY", "1");
        Ok(Self::new(command, context)?.reading(THIS_PROGRAM))
    }

    pub(crate) fn mjx(context: &Context, python: &Tool) -> Result<Self, Failure> {
        let packages = python
            .libraries
            .iter()
            .filter(|path| path.ends_with("-packages"));
        let mut command = Command::new(&python.path);
        // It imports from its installation alone.
        command
            .args(["-B", "-c", kiln_bench::rollout::MJX_SCRIPT])
            .env("PYTHONSAFEPATH", "1");
        command.env(
            "PYTHONPATH",
            Vec::from_iter(packages.map(String::as_str)).join(":"),
        );
        let mut engine = Self::new(command, context)?.using(python);
        engine.confinement = engine.confinement.with_gpus();
        Ok(engine)
    }

    fn new(mut command: Command, context: &Context) -> Result<Self, Failure> {
        let home = folder(context, "home")?;
        command
            .env("HOME", &home)
            .env("TMPDIR", &home)
            .current_dir(&home);
        let confinement = with_machine_facts(Confinement::new(&context.toolbox))
            .reading(context.inputs())
            .writing(home);
        Ok(Self {
            command,
            confinement,
        })
    }

    pub(crate) fn using(mut self, tool: &Tool) -> Self {
        self.confinement = self.confinement.running(tool);
        self
    }

    pub(crate) fn reading(mut self, path: impl Into<PathBuf>) -> Self {
        self.confinement = self.confinement.reading(path);
        self
    }

    pub(crate) fn writing(mut self, path: &Path) -> Self {
        self.confinement = self.confinement.writing(path);
        self
    }

    pub(crate) fn run<T: DeserializeOwned>(
        mut self,
        task: &Task,
        record: &mut Record,
    ) -> Result<Finished<T>, Failure> {
        let context = record.context;
        let command = self.command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut program = Program::start("the engine", command, &self.confinement)?;
        if let Some(stdin) = &mut program.child.stdin {
            // An engine that cannot be told has died, and its status says so.
            let _ = writeln!(stdin, "{}", json!(task));
        }
        let stdout = program.child.stdout.take().map(BufReader::new);
        let mut lines = stdout
            .into_iter()
            .flat_map(|stdout| stdout.split(b'\n'))
            .map_while(Result::ok);
        let outcome = lines.find_map(|line| {
            match serde_json::from_slice(&line) {
                Ok(Message::Progress { stage, done, total }) => {
                    context.progress(&stage, done, total)
                }
                Ok(Message::Warning(text)) => {
                    record.warn(context.for_user(text, &context.inputs()))
                }
                Ok(Message::Done(report)) => return Some(Ok(report)),
                Ok(Message::Failed(error)) => return Some(Err(failure(error))),
                Err(_) if line.is_empty() => {}
                Err(_) => context.log(LogLevel::Info, String::from_utf8_lossy(&line).into_owned()),
            }
            None
        });
        let peak_memory_bytes = peak_memory(program.child.id()).unwrap_or(0);
        let status = program.wait()?;
        let report = outcome
            .unwrap_or_else(|| Err(program.failure(status)))
            .map_err(|failure| {
                let message = context.for_user(&failure.message, &context.inputs());
                Failure::new(failure.class(), message)
            })?;
        let report = serde_json::from_value(report).map_err(|error| {
            Failure::new(
                FailureClass::Deterministic,
                format!("the engine's report is unreadable: {error}"),
            )
        })?;
        Ok(Finished {
            report,
            peak_memory_bytes,
        })
    }
}

fn peak_memory(process: u32) -> Option<u64> {
    let process = procfs::process::Process::new(process.cast_signed()).ok()?;
    Some(process.status().ok()?.vmhwm? << 10)
}
