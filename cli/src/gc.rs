//! `kiln gc`: applying retention now.

use bytesize::ByteSize;
use kiln_proto::time;
use kiln_proto::v1::{CollectGarbageRequest, Garbage};
use serde_json::json;

use crate::terminal::{Output, note};
use kiln_client::{Client, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only count what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Remove jobs that ended longer ago [default: the coordinator's setting]
    #[arg(long, value_name = "DURATION")]
    keep_jobs: Option<humantime::Duration>,
    /// Remove older cache entries [default: the coordinator's setting, or else as for jobs]
    #[arg(long, value_name = "DURATION")]
    keep_cache: Option<humantime::Duration>,
    /// Remove files that nothing has needed for longer; at least 1m [default: the coordinator's setting]
    #[arg(long, value_name = "DURATION")]
    keep_files: Option<humantime::Duration>,
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        let [keep_jobs, keep_cache, keep_files] =
            [self.keep_jobs, self.keep_cache, self.keep_files]
                .map(|keep| keep.map(|keep| time::to_wire(keep.into())));
        let dry_run = self.dry_run;
        let request = CollectGarbageRequest {
            dry_run,
            keep_jobs,
            keep_cache,
            keep_files,
        };
        let Garbage {
            jobs,
            cache_entries,
            files,
            file_bytes,
            leftovers,
        } = client.collect_garbage(request).await?;
        if jobs + cache_entries > 0 {
            note(
                "note: the files of these jobs and entries go in a later run, once keep_files has passed",
            );
        }
        let verb = if dry_run { "would remove" } else { "removed" };
        output.print(
            || json!({
                "dry_run": dry_run,
                "jobs": jobs,
                "cache_entries": cache_entries,
                "files": files,
                "file_bytes": file_bytes,
                "leftovers": leftovers,
            }),
            || format!(
                "{verb}:\n  jobs: {jobs}\n  cache entries: {cache_entries}\n  files: {files} ({})\n  abandoned or damaged uploads: {leftovers}",
                ByteSize(file_bytes)
            ),
        )
    }
}
