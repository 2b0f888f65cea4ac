//! The flags that every job command has.

use bytesize::ByteSize;
use kiln_proto::time;
use kiln_proto::v1::JobRequest;

use crate::values;

// These override what a job file says.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Scheduling")]
pub(crate) struct Scheduling {
    /// Print the job's id and return without waiting
    #[arg(long)]
    pub detach: bool,
    /// Run even if the cache has the result
    #[arg(long)]
    no_cache: bool,
    /// A name to show in lists
    #[arg(long)]
    name: Option<String>,
    /// The queue to wait in [default: default]
    #[arg(long)]
    queue: Option<String>,
    /// Higher runs first [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A label to find the job by; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    label: Vec<(String, String)>,
    /// Submitting again with this key gives the same job
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The limit for each attempt [default: 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<humantime::Duration>,
    /// Give up after this many failed attempts [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts: Option<u32>,
    /// Worker slots to take up [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    require_slots: Option<u32>,
    /// Memory to reserve, which is also the job's limit
    #[arg(long, value_name = "SIZE")]
    require_memory: Option<ByteSize>,
    /// A label that the worker must have; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    require_label: Vec<(String, String)>,
    /// A tool that the worker must have; repeatable
    #[arg(long, value_name = "NAME")]
    require_tool: Vec<String>,
    /// Have the worker to itself [default: for benchmarks]
    #[arg(long)]
    exclusive: bool,
    /// Let other jobs run on the worker meanwhile
    #[arg(long, conflicts_with = "exclusive")]
    shared: bool,
}

impl Scheduling {
    /// Whether the job may go to a worker that lasts only as long as the command.
    pub(crate) fn allows_own_worker(&self) -> bool {
        !self.detach
            && self.queue.is_none()
            && self.idempotency_key.is_none()
            && self.require_label.is_empty()
            && !self.exclusive
    }

    pub(crate) fn apply(self, mut request: JobRequest) -> JobRequest {
        request.no_cache |= self.no_cache;
        request.name = self.name.unwrap_or(request.name);
        request.queue = self.queue.unwrap_or(request.queue);
        request.priority = self.priority.unwrap_or(request.priority);
        request.labels.extend(self.label);
        request.idempotency_key = self.idempotency_key.unwrap_or(request.idempotency_key);
        request.timeout = self
            .timeout
            .map(|limit| time::to_wire(limit.into()))
            .or(request.timeout);
        let retry = request.retry.get_or_insert_default();
        retry.max_attempts = self.max_attempts.unwrap_or(retry.max_attempts);
        let needs = request.requirements.get_or_insert_default();
        needs.slots = self.require_slots.unwrap_or(needs.slots);
        needs.memory_bytes = self
            .require_memory
            .map_or(needs.memory_bytes, |size| size.0);
        needs.labels.extend(self.require_label);
        needs.tools.extend(self.require_tool);
        if self.exclusive || self.shared {
            needs.exclusive = Some(self.exclusive);
        }
        request
    }
}
