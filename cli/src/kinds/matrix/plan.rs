//! Expands a checked matrix file into its rows, each with the reason that it is in or out.

use std::collections::HashMap;

use super::check;
use super::error::MatrixError;
use super::file::{MatrixFile, Options, Scalar, Selector, Timeout, When};
use crate::values::Many;

/// What the matrix is wanted for.
pub(crate) struct Trigger {
    /// Empty if the file declares none, as `event` is.
    pub os: String,
    pub event: String,
    only: Selector,
}

pub(crate) struct Row {
    /// One for each axis.
    pub values: Vec<Scalar>,
    /// The same, before options renamed any.
    pub bases: Vec<Scalar>,
    /// The options that are set.
    pub flags: Vec<String>,
    pub included: bool,
    pub why: String,
    pub runner: Setting<String>,
    pub timeout: Setting<Timeout>,
    pub job: Option<String>,
    pub expect_failure: Setting<bool>,
}

#[derive(Clone)]
pub(crate) struct Setting<T> {
    pub value: T,
    /// The part of the file that gave it.
    pub source: String,
}

impl Trigger {
    pub(crate) fn new(
        file: &MatrixFile,
        os: Option<&str>,
        event: Option<&str>,
        only: &[(String, String)],
    ) -> Result<Self, MatrixError> {
        let (systems, events) = (&file.os.0, &file.events.0);
        os.iter()
            .try_for_each(|os| check::known("--target-os", "OS", os, systems))?;
        event
            .iter()
            .try_for_each(|event| check::known("--event", "event", event, events))?;
        if event.is_none() && events.len() > 1 {
            return Err(MatrixError::NoEvent {
                events: events.clone(),
            });
        }
        let mut selector = Selector::new();
        for (axis, value) in only {
            selector
                .entry(axis.clone())
                .or_default()
                .0
                .push(Scalar(value.as_str().into()));
        }
        check::selector(file, "--only", &selector)?;
        let or_first =
            |given: Option<&str>, all: &[String]| given.map(str::to_owned).or(all.first().cloned());
        Ok(Self {
            os: or_first(os, systems).unwrap_or_default(),
            event: or_first(event, events).unwrap_or_default(),
            only: selector,
        })
    }

    fn is(&self, when: &When) -> bool {
        let among = |list: &Many<String>, name| list.0.is_empty() || list.0.contains(name);
        among(&when.os, &self.os) && among(&when.event, &self.event)
    }
}

impl Options {
    pub(crate) fn renamed(&self, set: &[String]) -> String {
        let flags = self.flags.0.iter().filter(|flag| set.contains(flag));
        flags.fold(self.value.clone(), |name, flag| format!("{name}-{flag}"))
    }
}

/// The extra rows, and then those of the axes, with the last axis changing fastest.
pub(crate) fn rows(file: &MatrixFile, trigger: &Trigger) -> Result<Vec<Row>, MatrixError> {
    let defaults = file
        .runner
        .get(&trigger.os)
        .zip(file.timeout.get(&trigger.os));
    let (runner, timeout) = defaults.ok_or(MatrixError::NoDefaults)?;
    let row = |values: Vec<Scalar>, why: &str| Row {
        bases: values.clone(),
        values,
        flags: Vec::new(),
        included: true,
        why: why.to_owned(),
        runner: Setting {
            value: runner.clone(),
            source: "default".into(),
        },
        timeout: Setting {
            value: timeout.0,
            source: "default".into(),
        },
        job: file.job.clone(),
        expect_failure: Setting {
            value: false,
            source: "default".into(),
        },
    };
    let mut rows = Vec::new();
    for (index, extra) in file.extra.iter().enumerate() {
        for values in product(
            file.axes
                .iter()
                .filter_map(|axis| extra.row.get(&axis.name)),
        ) {
            let mut row = row(values, &format!("extra[{index}] adds it"));
            row.recognise_options(file);
            if !trigger.is(&extra.when) {
                row.exclude(format!("extra[{index}] is only{}", describe(&extra.when)));
            }
            rows.push(row);
        }
    }
    for values in product(file.axes.iter().map(|axis| &axis.values)) {
        let mut row = row(values, "no rule drops it");
        row.apply_options(file);
        row.apply_rules(file, trigger);
        rows.push(row);
    }
    let mut seen = HashMap::new();
    for row in &mut rows {
        row.apply_overrides(file, trigger);
        if !row.matches(file, &trigger.only) {
            row.exclude("--only leaves it out".into());
        }
        if row.included
            && let Some(why) = seen.insert(row.texts(), row.why.clone())
        {
            row.exclude(format!("it is in already, as {why}"));
        }
    }
    Ok(rows)
}

fn product<'a>(lists: impl Iterator<Item = &'a Many<Scalar>>) -> Vec<Vec<Scalar>> {
    lists.fold(vec![Vec::new()], |starts, list| {
        let longer = |start: Vec<Scalar>| {
            list.0
                .iter()
                .map(move |value| [&start[..], std::slice::from_ref(value)].concat())
        };
        starts.into_iter().flat_map(longer).collect()
    })
}

fn describe(when: &When) -> String {
    let parts = [("for", &when.event.0), ("on", &when.os.0)].into_iter();
    let parts = parts.filter(|(_, names)| !names.is_empty());
    parts
        .map(|(link, names)| format!(" {link} {}", names.join(" or ")))
        .collect()
}

/// The file has been checked, so the axis is there.
fn place(file: &MatrixFile, axis: &str) -> usize {
    file.axes
        .iter()
        .position(|one| one.name == axis)
        .unwrap_or(0)
}

impl Row {
    pub(crate) fn texts(&self) -> Vec<String> {
        self.values.iter().map(ToString::to_string).collect()
    }

    pub(crate) fn name(&self) -> String {
        self.texts().join(" / ")
    }

    /// The first reason stands.
    fn exclude(&mut self, why: String) {
        if self.included {
            (self.included, self.why) = (false, why);
        }
    }

    fn matches(&self, file: &MatrixFile, selector: &Selector) -> bool {
        selector.iter().all(|(axis, wanted)| {
            let own =
                [&self.values, &self.bases].map(|values| values[place(file, axis)].to_string());
            wanted
                .0
                .iter()
                .any(|value| own.contains(&value.to_string()))
        })
    }

    fn apply_options(&mut self, file: &MatrixFile) {
        for (index, options) in file.options.iter().enumerate() {
            let (axis, owner) = (
                place(file, &options.axis),
                self.bases[place(file, &options.by)].to_string(),
            );
            match options.set.get(&owner) {
                _ if self.bases[axis].to_string() != options.value => {}
                Some(flags) => {
                    self.values[axis] = Scalar(options.renamed(&flags.0).into());
                    self.flags.extend_from_slice(&flags.0);
                }
                None => self.exclude(format!("options[{index}] has no entry for {owner}")),
            }
        }
    }

    /// An extra row spells its values out, and rules and templates still know what they stand for.
    fn recognise_options(&mut self, file: &MatrixFile) {
        for options in &file.options {
            let axis = place(file, &options.axis);
            let spelled =
                |flags: &&Many<String>| options.renamed(&flags.0) == self.values[axis].to_string();
            if let Some(flags) = options.set.values().find(spelled) {
                self.bases[axis] = Scalar(options.value.as_str().into());
                self.flags.extend_from_slice(&flags.0);
            }
        }
    }

    fn apply_rules(&mut self, file: &MatrixFile, trigger: &Trigger) {
        for (index, rule) in file
            .rules
            .iter()
            .enumerate()
            .filter(|(_, rule)| trigger.is(&rule.when))
        {
            let (kept, verb) = match (&rule.include, &rule.exclude) {
                (Some(rows), _) if self.matches(file, rows) => (true, "includes it"),
                (Some(_), _) => (false, "includes only other rows"),
                (_, Some(rows)) if self.matches(file, rows) => (false, "excludes it"),
                _ => continue,
            };
            let reason = rule.reason.as_ref().map(|reason| format!(" ({reason})"));
            let why = format!(
                "rules[{index}] {verb}{}{}",
                describe(&rule.when),
                reason.unwrap_or_default()
            );
            match kept {
                true if self.included => self.why = why,
                _ => self.exclude(why),
            }
        }
    }

    /// The last that matches wins.
    fn apply_overrides(&mut self, file: &MatrixFile, trigger: &Trigger) {
        for (index, one) in file.overrides.iter().enumerate() {
            if !trigger.is(&one.when) || !self.matches(file, &one.rows) {
                continue;
            }
            let source = || format!("overrides[{index}]");
            if let Some(runner) = &one.runner {
                self.runner = Setting {
                    value: runner.clone(),
                    source: source(),
                };
            }
            if let Some(timeout) = one.timeout {
                self.timeout = Setting {
                    value: timeout.0,
                    source: source(),
                };
            }
            if let Some(value) = one.expect_failure {
                let source = source();
                self.expect_failure = Setting { value, source };
            }
            self.job = one.job.clone().or(self.job.take());
        }
    }
}
