//! `kiln bench compare`: the change between two sets of results, and whether it is a regression.

pub(crate) mod rules;
mod side;

use kiln_client::{Client, Error, Result};
use kiln_comparison::{Outcome, table};
use kiln_proto::v1::comparison_side::Source;
use kiln_proto::v1::{CompareBenchmarksRequest, Comparison, ComparisonSide};
use serde_json::json;

use crate::terminal::Output;
use crate::text;
use rules::Rules;
use side::Side;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The baseline: a job's id, label:KEY=VALUE, a file that --json wrote, or a folder of those
    #[arg(value_name = "A")]
    before: Side,
    /// What to judge against it
    #[arg(value_name = "B")]
    after: Side,
    #[command(flatten)]
    rules: Rules,
    /// Judge the better quartile instead of the median, for a machine whose neighbours slow many runs
    #[arg(long)]
    quartile: bool,
    /// Pair figures whose back ends, engines or machines differ
    #[arg(long)]
    across: bool,
    /// The same, with only A's figures of the first engine and B's of the second
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    engines: Vec<String>,
    /// Print Markdown, for a pull request
    #[arg(long)]
    markdown: bool,
}

impl Args {
    pub fn needs_farm(&self) -> bool {
        self.before.needs_farm() || self.after.needs_farm()
    }

    pub async fn execute(self, client: Option<&Client>, output: Output) -> Result<()> {
        if self.markdown && output == Output::Json {
            let problem = "--markdown and --json cannot both have the output; give one";
            return Err(Error::BadInput(problem.into()));
        }
        let sides = [self.before.baseline()?, self.after.source()?];
        let mut request = CompareBenchmarksRequest {
            rules: Some(self.rules.try_into()?),
            quartile: self.quartile,
            across: self.across,
            engines: self.engines.iter().map(|it| it.trim().into()).collect(),
            ..CompareBenchmarksRequest::default()
        };
        let comparison = match (sides, client) {
            ([Source::Results(a), Source::Results(b)], _) => {
                kiln_comparison::compare([a, b], &request)
                    .map_err(|refusal| Error::BadInput(refusal.to_string()))?
            }
            (sides, Some(client)) => {
                [request.a, request.b] = sides.map(|it| Some(ComparisonSide { source: Some(it) }));
                client.compare_benchmarks(request).await?
            }
            (_, None) => return Err(Error::Unreachable("jobs and labels need a farm".into())),
        };
        let words = if self.markdown { table::markdown } else { text };
        output.print(|| json!(comparison), || words(&comparison))?;
        match Outcome::of(&comparison) {
            Outcome::Passed => Ok(()),
            Outcome::Failed => Err(Error::Failed(comparison.problem)),
            Outcome::Undecided => Err(Error::BadInput(comparison.problem)),
        }
    }
}

pub(crate) fn text(comparison: &Comparison) -> String {
    text::titled_table(table::TITLES, table::rows(comparison).into_iter())
}
