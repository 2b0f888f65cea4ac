//! `kiln doctor`: what is installed, what is missing, and how to get it.

use std::path::Path;

use kiln_cli::text;
use kiln_client::{Error, Result};
use kiln_proto::version;
use kiln_worker::tools::{CLANG, ENGINES, ToolSettings, Toolbox};
use kiln_worker::{confine, kinds, machine};
use serde_json::{Value, json};

use crate::options::{Globals, ToolOptions};
use crate::stack::{Home, Programs};

/// What was looked at, and what was found or is wrong.
type Check = (String, Result<String>);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    tools: ToolOptions,
}

pub(crate) async fn execute(args: Args, globals: &Globals) -> Result<()> {
    let checks = match globals.server() {
        Some(server) => farm(server, globals).await,
        None => this_machine(globals, &args.tools.into()).await,
    };
    let detail = |found: &Result<String>| {
        found
            .as_ref()
            .map_or_else(ToString::to_string, String::clone)
    };
    let problems = checks.iter().filter(|(_, found)| found.is_err()).count();
    let as_json = |(name, found): &Check| json!({ "name": name, "ok": found.is_ok(), "detail": detail(found) });
    let as_row = |(name, found): &Check| {
        [
            if found.is_ok() { "ok" } else { "PROBLEM" }.to_owned(),
            name.clone(),
            detail(found),
        ]
    };
    globals.output().print(
        || json!({ "ok": problems == 0, "checks": checks.iter().map(as_json).collect::<Value>() }),
        || text::table(checks.iter().map(as_row)),
    )?;
    match problems {
        0 => Ok(()),
        _ => Err(Error::Unreachable(format!(
            "{problems} of {} checks found a problem",
            checks.len()
        ))),
    }
}

async fn this_machine(globals: &Globals, tools: &ToolSettings) -> Vec<Check> {
    let resources = format!(
        "{} cores, {} of memory",
        machine::cores(),
        machine::memory()
    );
    let home = Home::open(globals);
    let data = home.as_ref().ok().map(Home::postgres);
    // A container may have nowhere else to write.
    let scratch =
        (home.as_ref()).map_or_else(|_| std::env::temp_dir(), |home| home.folder().into());
    let mut checks = vec![
        ("machine".to_owned(), Ok(resources)),
        (
            "postgres".to_owned(),
            postgres(globals, data.as_deref()).await,
        ),
        (
            "embedded stack".to_owned(),
            home.and_then(|home| stack(&home)),
        ),
    ];
    let confinement = confine::support().map_err(|cause| {
        Error::Unreachable(format!(
            "{cause}. Jobs that run tools are refused, unless allow_unconfined is set"
        ))
    });
    checks.push(("confinement".to_owned(), confinement));
    checks.push(("io_uring".to_owned(), io_uring()));
    match Toolbox::discover(tools).await {
        Ok(toolbox) => checks.extend(tools_and_kinds(toolbox, &scratch)),
        Err(error) => checks.push(("tools".to_owned(), Err(error.into()))),
    }
    checks
}

fn tools_and_kinds(mut toolbox: Toolbox, scratch: &Path) -> Vec<Check> {
    // Confinement has a line of its own.
    toolbox.allow_unconfined = true;
    let tools = toolbox.tools.iter().map(|(name, tool)| {
        let found = format!("{}, at {}", tool.full_version(), tool.path);
        (format!("tool {name}"), Ok(found))
    });
    let mut lacks = kinds::unavailable(&toolbox, scratch);
    let kinds = kiln_worker::engine_versions()
        .into_iter()
        .map(|(kind, version)| {
            let found = match lacks.remove(kind.as_str()) {
                None => Ok(format!("ready, engine {version}")),
                // Few users need a clang. One that is there but will not do is a problem.
                Some(lack) if !toolbox.tools.contains_key(CLANG) => Ok(format!("off: {lack}")),
                Some(lack) => Err(Error::Unreachable(lack.to_string())),
            };
            (format!("{kind} jobs"), found)
        });
    let engines = optional_engines(|name| toolbox.tools.contains_key(name));
    tools.chain(engines).chain(kinds).collect()
}

/// The absent ones. That is no problem, since few farms want them all.
fn optional_engines(present: impl Fn(&str) -> bool) -> impl Iterator<Item = Check> {
    let absent = ENGINES.iter().filter(move |engine| !present(engine.name));
    absent.map(|engine| {
        let advice = format!("absent; for {}, {}", engine.serves, engine.remedy);
        (format!("optional {}", engine.name), Ok(advice))
    })
}

async fn postgres(globals: &Globals, folder: Option<&Path>) -> Result<String> {
    let programs = Programs::find(globals.postgres_bin.as_deref(), folder).await?;
    Ok(format!(
        "version {} in {}",
        programs.major_version,
        programs.folder.display()
    ))
}

/// Its lack is no problem, since gathers have another engine.
fn io_uring() -> Result<String> {
    let pool = kiln_gather::Pool::new(kiln_gather::Options::default());
    let pool = pool.map_err(|error| Error::Unreachable(error.to_string()))?;
    Ok(match pool.io_uring_refusal() {
        None => "available to gather jobs".to_owned(),
        Some(reason) => format!("gather jobs use pread, because {reason}"),
    })
}

fn stack(home: &Home) -> Result<String> {
    let state = match home.gate()?.running()? {
        Some(endpoint) => format!("running at {}", endpoint.url),
        None => "starts when needed".to_owned(),
    };
    Ok(format!("{state}; data in {}", home.folder().display()))
}

async fn farm(server: &str, globals: &Globals) -> Vec<Check> {
    let client = match globals.connect(server).await {
        Ok(client) => client,
        Err(error) => return vec![("coordinator".to_owned(), Err(error))],
    };
    let mut checks = vec![("coordinator".to_owned(), Ok(client.address().to_owned()))];
    // If this is refused then so is the next call, which reports it.
    if let Ok(status) = client.status().await {
        let versions = format!(
            "Kiln {} there, and {} here",
            status.version,
            version::CURRENT
        );
        let readiness = match status.problems.is_empty() {
            true => Ok("its database and store take writes".to_owned()),
            false => Err(Error::Unreachable(status.problems.join("; and "))),
        };
        checks.extend([
            ("version".to_owned(), Ok(versions)),
            ("readiness".to_owned(), readiness),
        ]);
    }
    let workers = client.workers().await;
    if let Ok(workers) = &workers {
        let offers = || workers.iter().flat_map(|worker| &worker.capabilities);
        checks.extend(optional_engines(|name| {
            offers().any(|offer| offer.tools.contains_key(name))
        }));
    }
    match workers {
        Err(error) => checks.push(("access".to_owned(), Err(error))),
        Ok(workers) => checks.extend(kiln_worker::engine_versions().into_keys().map(|kind| {
            let offers = workers.iter().flat_map(|worker| &worker.capabilities);
            let found = match offers
                .filter(|offer| offer.engines.contains_key(&kind))
                .count()
            {
                0 if workers.is_empty() => Err(Error::Unreachable(
                    "no worker is connected; start one with `kiln worker`".into(),
                )),
                0 => Ok("off: no worker runs them; see `kiln doctor` on a worker".to_owned()),
                count => Ok(format!("workers that run them: {count}")),
            };
            (format!("{kind} jobs"), found)
        })),
    }
    checks
}
