//! The names of call sites. The channel has none, but clang's optimisation remarks give them
//! afterwards, each with the features that it was decided on.

use std::io::{self, BufRead};

use crate::hash::Symbol;
use crate::sites::Sites;

pub(crate) const PASS: &str = "inline-ml";
/// Inlining that is mandatory is not asked about, and its remark repeats the features of an earlier
/// site. These tell most of those apart.
const COMPARED: [&str; 4] = ["node_count", "edge_count", "cost_estimate", "callee_users"];

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Call {
    pub caller: Symbol,
    pub callee: Symbol,
}

/// A call for each site, or nothing if the remarks lack some.
///
/// A remark is YAML with one key on each line, and a module can have a hundred megabytes of them.
pub(crate) fn calls(mut remarks: impl BufRead, sites: &Sites) -> io::Result<Option<Vec<Call>>> {
    let (mut calls, mut line) = (Vec::new(), Vec::new());
    let (mut caller, mut callee, mut same) = (Symbol(0), Symbol(0), true);
    while calls.len() < sites.answers.len() {
        line.clear();
        if remarks.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(&line);
        let Some((key, value)) = text.trim_start_matches([' ', '-']).split_once(':') else {
            continue;
        };
        let value = value.trim().trim_matches('\'');
        match key {
            "Function" => (caller, same) = (Symbol::of(value), true),
            "Callee" => callee = Symbol::of(value),
            "ShouldInline" if same && value.parse() == Ok(sites.answers[calls.len()]) => {
                calls.push(Call { caller, callee });
            }
            _ if COMPARED.contains(&key) => {
                same &= value.parse() == Ok(sites.site(calls.len()).get(key));
            }
            _ => {}
        }
    }
    Ok(Some(calls))
}
