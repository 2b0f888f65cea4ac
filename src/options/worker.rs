//! What a worker offers.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use kiln_cli::values;
use kiln_worker::machine;
use kiln_worker::tools::ToolSettings;

/// A worker deletes what it finds in its folder, and one that the user names may hold other things.
const OWN_FOLDER: &str = "kiln-worker-files";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Worker")]
pub(crate) struct WorkerOptions {
    /// The worker's name in lists [default: the host name]
    #[arg(long, env = "KILN_WORKER_NAME", value_name = "NAME")]
    worker_name: Option<String>,
    /// The pool of like workers that it belongs to
    #[arg(long, env = "KILN_POOL", value_name = "NAME")]
    pool: Option<String>,
    /// The queues to serve
    #[arg(long, env = "KILN_QUEUES", value_name = "NAME,...", value_delimiter = ',', default_value = kiln_proto::DEFAULT_QUEUE)]
    queues: Vec<String>,
    /// How many jobs to run at once [default: the number of cores]
    #[arg(long, env = "KILN_SLOTS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// The memory to share out among jobs [default: all]
    #[arg(long, env = "KILN_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Labels that jobs can require
    #[arg(long, env = "KILN_LABELS", value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = values::pair)]
    labels: Vec<(String, String)>,
    /// Folders that jobs can read, as dataset:NAME/PATH
    #[arg(long, env = "KILN_DATASETS", value_name = "NAME=DIR,...", value_delimiter = ',', value_parser = values::pair)]
    datasets: Vec<(String, String)>,
    /// The folder for scratch files and cached inputs [default: one in KILN_HOME]
    #[arg(long, env = "KILN_WORK_DIR", value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// The disk space for input files kept between jobs
    #[arg(
        long,
        env = "KILN_CACHE_SIZE",
        value_name = "SIZE",
        default_value = "10GiB"
    )]
    cache_size: ByteSize,
    /// The disk space for scratch files and cached inputs together [default: the whole disk]
    #[arg(long, env = "KILN_WORK_SIZE", value_name = "SIZE")]
    work_size: Option<ByteSize>,
    #[command(flatten)]
    tools: ToolOptions,
}

#[derive(Clone, Debug, clap::Args)]
pub struct ToolOptions {
    /// Programs that jobs can use, beside those that are found; each must answer --version
    #[arg(long, env = "KILN_TOOLS", value_name = "NAME=PATH,...", value_delimiter = ',', value_parser = values::pair)]
    tools: Vec<(String, String)>,
    /// Further files and folders that confined tools may read and run
    #[arg(
        long,
        env = "KILN_TOOL_READS",
        value_name = "PATH,...",
        value_delimiter = ','
    )]
    tool_reads: Vec<PathBuf>,
    /// Let `kiln tool` programs use this machine's GPUs
    #[arg(long, env = "KILN_TOOL_GPUS", value_parser = clap::builder::BoolishValueParser::new())]
    tool_gpus: bool,
    /// Run tools on users' input even where the kernel cannot confine them
    #[arg(long, env = "KILN_ALLOW_UNCONFINED", value_parser = clap::builder::BoolishValueParser::new())]
    allow_unconfined: bool,
}

impl From<ToolOptions> for ToolSettings {
    fn from(options: ToolOptions) -> Self {
        let programs = options.tools.into_iter();
        Self {
            programs: programs.map(|(name, path)| (name, path.into())).collect(),
            search: true,
            readable: options.tool_reads,
            gpus: options.tool_gpus,
            allow_unconfined: options.allow_unconfined,
        }
    }
}

impl WorkerOptions {
    pub(crate) fn config(self, usual_work_dir: PathBuf, grace: Duration) -> kiln_worker::Config {
        kiln_worker::Config {
            name: self.worker_name.unwrap_or_else(machine::host_name),
            pool: self.pool,
            queues: self.queues,
            slots: self.slots.unwrap_or_else(machine::cores),
            memory: self.memory.unwrap_or_else(machine::memory),
            labels: self.labels.into_iter().collect(),
            tools: self.tools.into(),
            embedded: false,
            datasets: (self.datasets.into_iter())
                .map(|(name, folder)| (name, folder.into()))
                .collect(),
            work_dir: (self.work_dir).map_or(usual_work_dir, |folder| folder.join(OWN_FOLDER)),
            cache_size: self.cache_size,
            work_size: self.work_size,
            grace,
        }
    }
}
