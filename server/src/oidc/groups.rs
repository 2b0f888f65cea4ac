//! From the groups that a provider names to roles.

use std::collections::BTreeMap;
use std::str::FromStr;

use kiln_proto::v1::Role;
use kiln_proto::{Invalid, ProjectName, Roles};
use serde_json::Value;

/// In place of a group: everyone whom the provider lets sign in.
const EVERYONE: &str = "*";

/// `GROUP=ROLE` for the whole farm, or `GROUP=PROJECT:ROLE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupRole {
    group: String,
    project: Option<ProjectName>,
    role: Role,
}

impl FromStr for GroupRole {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid::new("each", "must be GROUP=ROLE or GROUP=PROJECT:ROLE");
        // A group's name may hold anything.
        let (group, grant) = text.rsplit_once('=').ok_or_else(malformed)?;
        let group = Some(group.trim()).filter(|group| !group.is_empty());
        let (project, role) = match grant.split_once(':') {
            Some((project, role)) => (Some(project.parse()?), role.parse()?),
            None => (None, grant.parse()?),
        };
        if role == Role::Worker {
            return Err(Invalid::new(
                "role",
                "worker is not for people; make a token for each fleet",
            ));
        }
        Ok(Self {
            group: group.ok_or_else(malformed)?.to_owned(),
            project,
            role,
        })
    }
}

/// The groups in a claim, whose name may be a path such as `realm_access.roles`.
pub(super) fn named(claim: &str, claims: &BTreeMap<String, Value>) -> Option<Vec<String>> {
    let nested = || {
        let mut path = claim.split('.');
        let top = claims.get(path.next()?)?;
        path.try_fold(top, |value, key| value.get(key))
    };
    Some(match claims.get(claim).or_else(nested)? {
        Value::Array(all) => all
            .iter()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect(),
        one => vec![one.as_str()?.to_owned()],
    })
}

/// In each place, the strongest role that any of the groups gives.
pub(super) fn roles(mapping: &[GroupRole], groups: &[String]) -> Roles {
    let mut roles = Roles::default();
    for given in mapping {
        if given.group == EVERYONE || groups.contains(&given.group) {
            let held = match &given.project {
                None => roles.farm.get_or_insert(given.role),
                Some(project) => roles.projects.entry(project.clone()).or_insert(given.role),
            };
            *held = given.role.max(*held);
        }
    }
    roles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_gets_the_strongest_role_of_their_groups_in_each_place() {
        let mapping = [
            "*=viewer",
            "cn=leads = vision:admin",
            "/ml=vision:submitter",
            "ops=admin",
        ];
        let mapping = mapping.map(|text| text.parse().unwrap());
        let of = |groups: &[&str]| {
            roles(
                &mapping,
                &Vec::from_iter(groups.iter().map(|&it| it.into())),
            )
            .to_string()
        };
        assert_eq!(of(&["/ml", "cn=leads"]), "viewer, vision:admin");
        assert_eq!(of(&["ops", "/ml"]), "admin, vision:submitter");
        assert_eq!(of(&["Ops", "ml"]), "viewer");
        for wrong in [
            "ops",
            "=admin",
            "ops=worker",
            "ops=Vision:admin",
            "ops=admin:vision",
        ] {
            assert!(wrong.parse::<GroupRole>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn groups_are_a_list_or_one_name_and_may_be_nested() {
        let claims =
            r#"{"groups": "a", "realm": {"roles": ["b", "c"]}, "https://x.example/g": ["d"]}"#;
        let claims = serde_json::from_str(claims).unwrap();
        let found = [
            "groups",
            "realm.roles",
            "https://x.example/g",
            "realm",
            "none",
        ];
        let found = found.map(|claim| named(claim, &claims).map(|groups| groups.join(" ")));
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("a"), Some("b c"), Some("d"), None, None]
        );
    }
}
