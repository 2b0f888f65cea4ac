//! Which release a job needs. A worker drops the fields that it does not know, and would deliver a
//! result without an option that the job set.

use std::sync::LazyLock;

use kiln_proto::v1::Capabilities;
use kiln_proto::version::{self, RELEASES};
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value,
};

/// Each release with its `JobSpec`, oldest first.
static SPECS: LazyLock<Vec<(&str, MessageDescriptor)>> = LazyLock::new(|| {
    let spec = |api| {
        let pool = DescriptorPool::decode(api).expect("a release records a valid API");
        (pool.get_message_by_name("kiln.v1.JobSpec")).expect("every release has jobs")
    };
    Vec::from_iter(RELEASES.iter().map(|&(name, api)| (name, spec(api))))
});

/// The oldest release that knows all of an encoded `JobSpec`, unless every release does.
pub(super) fn needed(spec: &[u8]) -> Option<&'static str> {
    let knows = |(_, descriptor): &(_, MessageDescriptor)| {
        DynamicMessage::decode(descriptor.clone(), spec).is_ok_and(|spec| is_known(&spec))
    };
    match SPECS.iter().position(knows) {
        Some(0) => None,
        Some(place) => Some(SPECS[place].0),
        None => Some(version::CURRENT),
    }
}

/// Those whose jobs the worker understands.
pub(super) fn offered(worker: &Capabilities) -> impl Iterator<Item = &'static str> {
    let names = RELEASES.iter().map(|&(name, _)| name);
    (names.chain([version::CURRENT])).filter(|release| understands(worker, release))
}

pub(super) fn understands(worker: &Capabilities, release: &str) -> bool {
    version::parse(&worker.version) >= version::parse(release)
}

fn is_known(message: &DynamicMessage) -> bool {
    message.unknown_fields().next().is_none()
        && (message.fields()).all(|(field, value)| is_known_value(&field, value))
}

fn is_known_value(field: &FieldDescriptor, value: &Value) -> bool {
    match (value, field.kind()) {
        (Value::Message(message), _) => is_known(message),
        (Value::EnumNumber(number), Kind::Enum(names)) => names.get_value(*number).is_some(),
        (Value::List(items), _) => items.iter().all(|item| is_known_value(field, item)),
        (Value::Map(items), Kind::Message(entry)) => {
            (items.values()).all(|item| is_known_value(&entry.map_entry_value_field(), item))
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use kiln_proto::v1::*;
    use prost::Message;

    use super::*;

    fn needs(spec: impl Into<JobSpec>) -> Option<&'static str> {
        needed(&spec.into().encode_to_vec())
    }

    #[test]
    fn a_new_field_value_or_kind_needs_its_release_at_any_depth() {
        let rollout = |solver: Solver, keyframe: &str| RolloutSpec {
            mjcf: "arm.xml".into(),
            files: vec![File::default()],
            solver: solver.into(),
            keyframe: keyframe.into(),
            ..RolloutSpec::default()
        };
        let matrix = |spec: RolloutSpec| MatrixSpec {
            rows: vec![MatrixRow {
                job: Some(JobRequest {
                    spec: Some(spec.into()),
                    ..JobRequest::default()
                }),
                ..MatrixRow::default()
            }],
            ..MatrixSpec::default()
        };
        for (spec, release) in [
            (rollout(Solver::Newton, ""), None),
            (rollout(Solver::Newton, "home"), Some("0.2.0")),
            (rollout(Solver::Model, ""), Some("0.2.0")),
        ] {
            assert_eq!(needs(spec.clone()), release, "{spec:?}");
            assert_eq!(needs(matrix(spec.clone())), release, "{spec:?}");
        }
        assert_eq!(needs(PairSpec::default()), Some("0.2.0"));
    }
}
