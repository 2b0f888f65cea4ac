//! Checks every name in a matrix file, whichever OS and event it is asked about.

use std::collections::HashSet;

use super::error::MatrixError;
use super::file::{Axis, ByOs, MatrixFile, Options, Selector, When};

type Checked<T = ()> = Result<T, MatrixError>;

/// A row has these beside its axes, in GitHub's JSON or in a template.
const RESERVED: [&str; 4] = ["runner", "timeout", "os", "event"];

pub(crate) fn file(file: &MatrixFile, max_rows: u64) -> Checked {
    word("output", &file.output)?;
    axes(file, max_rows)?;
    by_os(file, "runner", &file.runner)?;
    by_os(file, "timeout", &file.timeout)?;
    let mut defaults = file
        .os
        .0
        .iter()
        .map(String::as_str)
        .chain([""])
        .filter_map(|os| file.runner.get(os));
    defaults.try_for_each(|name| runner(file, "runner", name))?;
    file.job
        .iter()
        .try_for_each(|name| known("job", "job", name, file.jobs.keys()))?;
    for (index, one) in file.options.iter().enumerate() {
        options(file, &format!("options[{index}]"), one)?;
    }
    for (index, rule) in file.rules.iter().enumerate() {
        let at = format!("rules[{index}]");
        when(file, &at, &rule.when)?;
        match (&rule.include, &rule.exclude) {
            (Some(rows), None) | (None, Some(rows)) => selector(file, &at, rows)?,
            _ => return Err(MatrixError::AmbiguousRule { at }),
        }
    }
    for (index, extra) in file.extra.iter().enumerate() {
        let at = format!("extra[{index}]");
        when(file, &at, &extra.when)?;
        extra
            .row
            .keys()
            .try_for_each(|name| axis(file, &at, name).map(drop))?;
        let given = |axis: &Axis| extra.row.get(&axis.name).map_or(0, |values| values.0.len());
        if let Some(axis) = file.axes.iter().find(|axis| given(axis) == 0) {
            return Err(MatrixError::IncompleteRow {
                at,
                axis: axis.name.clone(),
            });
        }
        at_most(file.axes.iter().map(given), max_rows)?;
    }
    for (index, one) in file.overrides.iter().enumerate() {
        let at = format!("overrides[{index}]");
        when(file, &at, &one.when)?;
        selector(file, &at, &one.rows)?;
        one.runner
            .iter()
            .try_for_each(|name| runner(file, &at, name))?;
        one.job
            .iter()
            .try_for_each(|name| known(&at, "job", name, file.jobs.keys()))?;
        if one.runner.is_none()
            && one.timeout.is_none()
            && one.job.is_none()
            && one.expect_failure.is_none()
        {
            return Err(MatrixError::EmptyOverride { at });
        }
    }
    file.runners
        .keys()
        .try_for_each(|name| runners_from(file, name).map(drop))
}

/// The runner, and each larger one in turn.
pub(crate) fn runners_from<'a>(file: &'a MatrixFile, name: &'a str) -> Checked<Vec<&'a str>> {
    let (mut names, mut last) = (vec![name], name);
    while let Some(next) = file.runners.get(last).and_then(|one| one.larger.as_deref()) {
        runner(file, &format!("runners.{last}.larger"), next)?;
        if names.contains(&next) {
            return Err(MatrixError::RunnerCycle {
                last: last.into(),
                next: next.into(),
            });
        }
        names.push(next);
        last = next;
    }
    Ok(names)
}

pub(crate) fn known(
    at: &str,
    noun: &str,
    name: &str,
    choices: impl IntoIterator<Item = impl ToString>,
) -> Checked {
    let choices: Vec<_> = choices
        .into_iter()
        .map(|choice| choice.to_string())
        .collect();
    if choices.iter().any(|choice| choice == name) {
        return Ok(());
    }
    let advice = match kiln_config_reader::nearest(name, choices.iter().map(String::as_str)) {
        _ if choices.is_empty() => "the file declares none".to_owned(),
        Some(nearest) if choices.len() > 8 => format!("the nearest is `{nearest}`"),
        _ => format!("choose from {}", choices.join(", ")),
    };
    Err(MatrixError::Unknown {
        at: at.into(),
        noun: noun.into(),
        name: name.into(),
        advice,
    })
}

/// It may name an axis's own values, what options make of them, and those of extra rows.
pub(crate) fn selector(file: &MatrixFile, at: &str, selector: &Selector) -> Checked {
    for (name, wanted) in selector {
        let extra = file.extra.iter().filter_map(|extra| extra.row.get(name));
        let lists = extra.chain([&axis(file, at, name)?.values]);
        let mut values: Vec<_> = lists
            .flat_map(|list| &list.0)
            .map(ToString::to_string)
            .collect();
        for options in file.options.iter().filter(|options| options.axis == *name) {
            values.extend(options.set.values().map(|flags| options.renamed(&flags.0)));
        }
        values.sort();
        values.dedup();
        if wanted.0.is_empty() {
            return Err(MatrixError::EmptyList {
                at: at.into(),
                axis: name.clone(),
            });
        }
        wanted
            .0
            .iter()
            .try_for_each(|value| known(at, name, &value.to_string(), &values))?;
    }
    Ok(())
}

fn word(at: &str, name: &str) -> Checked {
    match !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        true => Ok(()),
        false => Err(MatrixError::BadName {
            at: at.into(),
            name: name.into(),
        }),
    }
}

fn distinct(at: &str, values: impl IntoIterator<Item = impl ToString>) -> Checked {
    let mut seen = HashSet::new();
    match values
        .into_iter()
        .map(|value| value.to_string())
        .find(|value| !seen.insert(value.clone()))
    {
        Some(value) => Err(MatrixError::Repeated {
            at: at.into(),
            value,
        }),
        None => Ok(()),
    }
}

fn at_most(lengths: impl Iterator<Item = usize>, limit: u64) -> Checked {
    match lengths.fold(1_u64, |count, length| count.saturating_mul(length as u64)) {
        count if count <= limit => Ok(()),
        count => Err(MatrixError::TooManyRows { count, limit }),
    }
}

fn axes(file: &MatrixFile, max_rows: u64) -> Checked {
    if file.axes.is_empty() || file.axes.iter().any(|axis| axis.values.0.is_empty()) {
        return Err(MatrixError::NoAxes);
    }
    distinct("axes", file.axes.iter().map(|axis| &axis.name))?;
    for Axis { name, values } in &file.axes {
        word("axes", name)?;
        if RESERVED.contains(&name.as_str()) || name == "expect_failure" && file.expects_failures()
        {
            return Err(MatrixError::ReservedAxis(name.clone()));
        }
        distinct(name, &values.0)?;
    }
    at_most(file.axes.iter().map(|axis| axis.values.0.len()), max_rows)
}

fn axis<'a>(file: &'a MatrixFile, at: &str, name: &str) -> Checked<&'a Axis> {
    known(at, "axis", name, file.axes.iter().map(|axis| &axis.name))?;
    file.axes
        .iter()
        .find(|axis| axis.name == name)
        .ok_or(MatrixError::NoAxes)
}

fn by_os<T>(file: &MatrixFile, at: &str, values: &ByOs<T>) -> Checked {
    let ByOs::Each(each) = values else {
        return Ok(());
    };
    each.keys()
        .try_for_each(|os| known(at, "OS", os, &file.os.0))?;
    match file.os.0.iter().find(|os| !each.contains_key(*os)) {
        Some(os) => Err(MatrixError::MissingOs {
            at: at.into(),
            os: os.clone(),
        }),
        None => Ok(()),
    }
}

/// Without a `runners` table, any name will do.
fn runner(file: &MatrixFile, at: &str, name: &str) -> Checked {
    match file.runners.is_empty() {
        true => Ok(()),
        false => known(at, "runner", name, file.runners.keys()),
    }
}

fn when(file: &MatrixFile, at: &str, when: &When) -> Checked {
    when.os
        .0
        .iter()
        .try_for_each(|os| known(at, "OS", os, &file.os.0))?;
    when.event
        .0
        .iter()
        .try_for_each(|event| known(at, "event", event, &file.events.0))
}

fn options(file: &MatrixFile, at: &str, options: &Options) -> Checked {
    known(
        at,
        &options.axis,
        &options.value,
        &axis(file, at, &options.axis)?.values.0,
    )?;
    let alike = |other: &&Options| (&other.axis, &other.value) == (&options.axis, &options.value);
    distinct(
        "options",
        file.options.iter().filter(alike).map(|one| &one.value),
    )?;
    let names = file
        .axes
        .iter()
        .map(|axis| axis.name.as_str())
        .chain(RESERVED);
    distinct(
        &format!("{at}.flags, with the axes' names,"),
        names.chain(options.flags.0.iter().map(String::as_str)),
    )?;
    let owners = &axis(file, at, &options.by)?.values.0;
    for (owner, flags) in &options.set {
        known(at, &options.by, owner, owners)?;
        flags
            .0
            .iter()
            .try_for_each(|flag| known(at, "flag", flag, &options.flags.0))?;
    }
    Ok(())
}
