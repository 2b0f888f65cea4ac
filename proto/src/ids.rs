//! Typed ids, parsed from the strings that the API carries.

use std::fmt;
use std::str::FromStr;

use uuid::Uuid;

use crate::Invalid;
use crate::v1::AttemptRef;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $noun:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Uuid);

        impl $name {
            /// A new id, which sorts after all that this process has made.
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                text.parse().map(Self).map_err(|_| {
                    Invalid::new($noun, format!("{text:?} is not a UUID; give the whole id"))
                })
            }
        }
    };
}

id!(JobId, "job id");
id!(
    /// New for each worker process, so that a restart never hides a crash.
    WorkerId,
    "worker id"
);
id!(
    /// Names a token in lists. It is not the secret.
    TokenId,
    "token id"
);

/// One run of a job. It fences every write that a worker makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub job: JobId,
    pub number: u32,
}

impl AttemptId {
    pub fn parse(wire: Option<&AttemptRef>) -> Result<Self, Invalid> {
        let wire = wire.ok_or_else(|| Invalid::missing("attempt"))?;
        Ok(Self {
            job: wire.job_id.parse()?,
            number: wire.number,
        })
    }
}

impl From<AttemptId> for AttemptRef {
    fn from(id: AttemptId) -> Self {
        Self {
            job_id: id.job.to_string(),
            number: id.number,
        }
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.job, self.number)
    }
}
