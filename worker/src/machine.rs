//! What this machine can offer: its name, cores, memory and tools.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use bytesize::ByteSize;
use kiln_client::{Error, Result};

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

/// The machine's memory, or the container's if that is less.
pub fn memory() -> ByteSize {
    let info = rustix::system::sysinfo();
    let limits = [
        "/sys/fs/cgroup/memory.max",
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
    ];
    let limits = limits
        .iter()
        .filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    ByteSize(limits.fold(info.totalram * u64::from(info.mem_unit), u64::min))
}

/// The first line that a program prints for `--version`.
pub async fn version_of(program: &Path) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = match tokio::time::timeout(PROBE_TIMEOUT, command.output()).await {
        Ok(Ok(output)) if output.status.success() => output,
        Ok(Err(error)) => return Err(Error::file(program, format_args!("cannot be run: {error}"))),
        _ => return Err(Error::file(program, "it does not answer --version")),
    };
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line = text
        .trim_start()
        .lines()
        .next()
        .unwrap_or("")
        .replace(char::is_control, " ");
    Ok(line[..line.floor_char_boundary(255)].to_owned())
}
