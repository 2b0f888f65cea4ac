//! The fields of `JobSpec` are the one list of job kinds. This turns them into the code that ties
//! each kind's message to its name, and into the two macros by which other crates go over the list.

use std::error::Error;
use std::fmt::Write;

use heck::ToUpperCamelCase;
use prost_reflect::MessageDescriptor;

pub(crate) fn code(job_spec: &MessageDescriptor) -> Result<String, Box<dyn Error>> {
    let (mut impls, mut arms, mut items) = (String::new(), String::new(), String::new());
    for field in &job_spec.descriptor_proto().field {
        let (name, variant) = (field.name(), field.name().to_upper_camel_case());
        let message = field.type_name().trim_start_matches(".kiln.v1.");
        write!(
            impls,
            "impl JobKind for crate::v1::{message} {{
                const NAME: &'static str = {name:?};

                fn of(spec: &JobSpec) -> Option<&Self> {{
                    match &spec.kind {{ Some(Kind::{variant}(spec)) => Some(spec), _ => None }}
                }}

                fn of_mut(spec: &mut JobSpec) -> Option<&mut Self> {{
                    match &mut spec.kind {{ Some(Kind::{variant}(spec)) => Some(spec), _ => None }}
                }}
            }}

            impl From<crate::v1::{message}> for JobSpec {{
                fn from(spec: crate::v1::{message}) -> Self {{
                    Self {{ kind: Some(Kind::{variant}(Box::new(spec))) }}
                }}
            }}"
        )?;
        write!(
            arms,
            "$crate::v1::job_spec::Kind::{variant}(boxed) => {{
                let $spec: &$crate::v1::{message} = boxed;
                $body
            }}"
        )?;
        write!(items, "{{ type $Kind = $crate::v1::{message}; $body }},")?;
    }
    Ok(format!(
        "{impls}

        /// `match_kind!(kind, spec => body)` evaluates `body`, with `spec` as the message of `kind`.
        #[macro_export]
        macro_rules! match_kind {{
            ($kind:expr, $spec:ident => $body:expr) => {{ match $kind {{ {arms} }} }};
        }}

        /// `each_kind!(K => body)` is an array of `body`, with `K` as each kind's message in turn.
        #[macro_export]
        macro_rules! each_kind {{
            ($Kind:ident => $body:expr) => {{ [{items}] }};
        }}"
    ))
}
