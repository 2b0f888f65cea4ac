//! What this machine can offer: its name, cores, memory and tools.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{io, thread};

use bytesize::ByteSize;
use tokio::process::Command;

use crate::error::{Error, Result};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

pub fn cores() -> u32 {
    thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

/// The machine's memory, or what its container leaves for jobs if that is less.
pub fn memory() -> ByteSize {
    let info = rustix::system::sysinfo();
    let installed = info.totalram * u64::from(info.mem_unit);
    ByteSize(crate::cgroup::memory_for_jobs().map_or(installed, |limit| limit.min(installed)))
}

/// The first line that a program prints for `--version`.
pub async fn version_of(program: &Path) -> Result<String> {
    version_through(None, program).await
}

pub(crate) async fn version_through(launcher: Option<&Path>, program: &Path) -> Result<String> {
    let mut command = Command::new(launcher.unwrap_or(program));
    command.args(launcher.map(|_| program));
    let through = launcher.map(|launcher| format!(" through {}", launcher.display()));
    let problem = match ask_version(command).await {
        Ok(Some(text)) => {
            let line = text.trim_start().lines().next().unwrap_or("");
            let line = line.replace(char::is_control, " ");
            return Ok(line[..line.floor_char_boundary(200)].to_owned());
        }
        Ok(None) => format!(
            "it does not answer --version{}",
            through.unwrap_or_default()
        ),
        Err(error) => format!("cannot be run{}: {error}", through.unwrap_or_default()),
    };
    Err(Error::unusable(program, problem))
}

/// What the command prints when given `--version`, unless it fails or hangs.
pub(crate) async fn ask_version(mut command: Command) -> io::Result<Option<String>> {
    command
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(PROBE_TIMEOUT, command.output()).await;
    let output = output.ok().transpose()?;
    Ok(output
        .filter(|output| output.status.success())
        .map(|output| {
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
        }))
}
