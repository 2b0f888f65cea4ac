//! The name of a project, and the roles that a token has in the farm and its projects.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use crate::Invalid;
use crate::v1::{Job, Role, Token};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProjectName(Arc<str>);

impl ProjectName {
    /// The request header that confines a call to one project.
    pub const HEADER: &str = "kiln-project";
    /// In place of a name, in what a worker offers.
    pub const ALL: &str = "*";
    const DEFAULT: &str = "default";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        self.as_str() == Self::DEFAULT
    }

    /// From a field that may have been left empty.
    pub fn or_default(text: &str) -> Result<Self, Invalid> {
        match text {
            "" | Self::DEFAULT => Ok(Self::default()),
            name => name.parse(),
        }
    }
}

/// The one that every farm has.
impl Default for ProjectName {
    fn default() -> Self {
        static NAME: LazyLock<Arc<str>> = LazyLock::new(|| ProjectName::DEFAULT.into());
        Self(NAME.clone())
    }
}

impl fmt::Display for ProjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for ProjectName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.trim();
        let starts = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let plain = name.chars().all(|c| starts(c) || "-_.".contains(c));
        if name.starts_with(starts) && plain && name.len() <= 63 {
            return Ok(Self(name.into()));
        }
        let problem = format!(
            "has the name {:?}; use 1 to 63 lower-case letters, digits and - _ . and start with a letter or digit",
            format!("{text:.70}")
        );
        Err(Invalid::new("project", problem))
    }
}

impl TryFrom<String> for ProjectName {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        Self::or_default(&text)
    }
}

/// What a token or a person may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub farm: Option<Role>,
    pub projects: BTreeMap<ProjectName, Role>,
}

impl Roles {
    /// From the two fields that the API has for them.
    pub fn parse(farm: Role, projects: &BTreeMap<String, i32>) -> Result<Self, Invalid> {
        let known = |role: &Role| *role != Role::Unspecified;
        let entry = |(name, &role): (&String, &i32)| {
            let role = Role::try_from(role).ok().filter(known);
            Ok((name.parse()?, role.ok_or_else(|| Invalid::missing("role"))?))
        };
        Ok(Self {
            farm: Some(farm).filter(known),
            projects: projects.iter().map(entry).collect::<Result<_, Invalid>>()?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.farm.is_none() && self.projects.is_empty()
    }

    /// The field `project_roles`.
    pub fn to_wire(&self) -> BTreeMap<String, i32> {
        let entry = |(name, &role): (&ProjectName, &Role)| (name.to_string(), role.into());
        self.projects.iter().map(entry).collect()
    }
}

/// Such as `viewer, vision:submitter`.
impl fmt::Display for Roles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let projects = (self.projects.iter()).map(|(name, role)| format!("{name}:{role}"));
        let all = Vec::from_iter(self.farm.iter().map(Role::to_string).chain(projects));
        f.pad(&all.join(", "))
    }
}

impl Token {
    /// The name of the embedded stack's own, which all its commands use.
    pub const EMBEDDED: &str = "embedded stack";

    pub fn roles(&self) -> Result<Roles, Invalid> {
        Roles::parse(self.role(), &self.project_roles)
    }
}

impl Job {
    /// Its project, unless that goes without saying.
    pub fn notable_project(&self) -> Option<&str> {
        Some(self.project.as_str()).filter(|name| !["", ProjectName::DEFAULT].contains(name))
    }

    /// Who submitted it, unless that is unknown or goes without saying.
    pub fn notable_submitter(&self) -> Option<&str> {
        Some(self.submitted_by.as_str()).filter(|name| !["", Token::EMBEDDED].contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_safe_in_a_header_a_file_name_and_a_role() {
        assert_eq!(
            " ml-2.x_ ".parse::<ProjectName>().unwrap().as_str(),
            "ml-2.x_"
        );
        for name in [
            "",
            "*",
            "..",
            "-a",
            "Vision",
            "a/b",
            "a:b",
            "a b",
            "é",
            &"a".repeat(64),
        ] {
            assert!(name.parse::<ProjectName>().is_err(), "{name}");
        }
    }
}
