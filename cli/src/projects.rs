//! `kiln projects`: the projects, and their limits.

use std::num::ParseIntError;
use std::str::FromStr;

use kiln_client::{Client, Result};
use kiln_proto::ProjectName;
use kiln_proto::v1::{Project, ProjectLimits};
use serde_json::{Value, json};

use crate::terminal::Output;
use crate::text;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the projects in which you have a role (the default)
    List,
    /// Create a project
    Create { name: ProjectName },
    /// Change a project's limits; one that you leave out stays as it is
    Limit {
        name: ProjectName,
        #[command(flatten)]
        limits: Limits,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true)]
struct Limits {
    /// The most slots that its jobs take up at once; further jobs wait
    #[arg(long, value_name = "N|none")]
    max_running_slots: Option<Limit>,
    /// The most jobs that it has queued; further submits are refused
    #[arg(long, value_name = "N|none")]
    max_queued_jobs: Option<Limit>,
}

#[derive(Clone, Copy, Debug)]
struct Limit(Option<u32>);

impl FromStr for Limit {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let is_number = !text.trim().eq_ignore_ascii_case("none");
        is_number.then(|| text.trim().parse()).transpose().map(Self)
    }
}

impl Args {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        // The setting `project` says where one works, which is not what is asked here.
        let client = client.in_project(None);
        match self.command.unwrap_or(Command::List) {
            Command::List => {}
            Command::Create { name } => client.create_project(&name).await?,
            Command::Limit { name, limits } => limits.apply(&client, &name).await?,
        }
        let projects = client.projects().await?;
        let titles = ["PROJECT", "RUNNING SLOTS", "QUEUED JOBS"];
        output.print(
            || projects.iter().map(object).collect(),
            || text::titled_table(titles, projects.iter().map(row)),
        )
    }
}

impl Limits {
    async fn apply(self, client: &Client, name: &ProjectName) -> Result<()> {
        let current = client
            .in_project(Some(name.clone()))
            .projects()
            .await?
            .pop();
        let current = current
            .and_then(|project| project.limits)
            .unwrap_or_default();
        let limits = ProjectLimits {
            max_running_slots: (self.max_running_slots)
                .map_or(current.max_running_slots, |new| new.0),
            max_queued_jobs: (self.max_queued_jobs).map_or(current.max_queued_jobs, |new| new.0),
        };
        client.limit_project(name, limits).await
    }
}

fn object(project: &Project) -> Value {
    let limits = project.limits.unwrap_or_default();
    json!({
        "name": project.name,
        "running_slots": project.running_slots,
        "queued_jobs": project.queued_jobs,
        "max_running_slots": limits.max_running_slots,
        "max_queued_jobs": limits.max_queued_jobs,
    })
}

fn row(project: &Project) -> [String; 3] {
    let limits = project.limits.unwrap_or_default();
    let usage = |count: u64, limit: Option<u32>| {
        limit.map_or(count.to_string(), |most| format!("{count} of {most}"))
    };
    [
        project.name.clone(),
        usage(project.running_slots, limits.max_running_slots),
        usage(project.queued_jobs, limits.max_queued_jobs),
    ]
}
