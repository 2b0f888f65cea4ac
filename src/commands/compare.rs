//! `kiln compare`: compiled pipelines side by side.

use std::path::{Path, PathBuf};

use kiln_cli::terminal::Output;
use kiln_cli::text;
use kiln_client::{Client, Error, Result};
use kiln_proto::JobId;
use kiln_report::comparison::{self, Row, Run};
use serde_json::json;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Folders that `kiln pipeline` wrote, or the ids of its jobs. Figures are compared with the first
    #[arg(value_name = "DIR|JOB", required = true, num_args = 2..)]
    runs: Vec<PathBuf>,
}

fn job_id(given: &Path) -> Option<JobId> {
    given.to_str().filter(|_| !given.exists())?.parse().ok()
}

impl Args {
    pub(crate) fn needs_farm(&self) -> bool {
        self.runs.iter().any(|it| job_id(it).is_some())
    }

    pub(crate) async fn execute(&self, client: Option<&Client>, output: Output) -> Result<()> {
        let mut runs = Vec::new();
        for given in &self.runs {
            let json = match client.zip(job_id(given)) {
                Some((client, id)) => client
                    .job(id)
                    .await?
                    .result
                    .unwrap_or_default()
                    .summary_json
                    .into_bytes(),
                None => std::fs::read(given.join(kiln_pim::REPORT_FILE)).map_err(|error| {
                    Error::file(
                        given,
                        format_args!(
                            "this is no job's id, and its {} cannot be read: {error}",
                            kiln_pim::REPORT_FILE
                        ),
                    )
                })?,
            };
            let run = serde_json::from_slice(&json).ok().filter(Run::is_compiled);
            runs.push(
                run.ok_or_else(|| Error::file(given, "this has no compiled pipeline to compare"))?,
            );
        }
        let names = Vec::from_iter(self.runs.iter().map(|it| it.to_string_lossy().into_owned()));
        let rows = comparison::rows(&runs);
        let in_json = |row: &Row| match row.values.is_empty() {
            true => json!({ "title": row.title, "values": row.cells }),
            false => json!({ "title": row.title, "values": row.values }),
        };
        let line = |title: &str, cells: &[String]| [&[title.to_owned()], cells].concat();
        output.print(
            || json!({ "runs": names, "rows": Vec::from_iter(rows.iter().map(in_json)) }),
            || {
                text::table(
                    [line("", &names)]
                        .into_iter()
                        .chain(rows.iter().map(|it| line(it.title, &it.cells))),
                )
            },
        )
    }
}
