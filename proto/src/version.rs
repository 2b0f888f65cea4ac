//! Kiln's version, which clients and coordinators tell each other with every call.

use std::fmt;

/// A new minor version may add to the API, and a patch may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

const fn number(text: &str) -> u32 {
    match u32::from_str_radix(text, 10) {
        Ok(number) => number,
        Err(_) => panic!("Cargo gives numbers"),
    }
}

impl Version {
    /// The request and response header that carries it.
    pub const HEADER: &str = "kiln-version";
    pub const CURRENT_TEXT: &str = env!("CARGO_PKG_VERSION");
    pub const CURRENT: Self = Self {
        major: number(env!("CARGO_PKG_VERSION_MAJOR")),
        minor: number(env!("CARGO_PKG_VERSION_MINOR")),
        patch: number(env!("CARGO_PKG_VERSION_PATCH")),
    };
    /// Raise this only when older clients can no longer be served correctly.
    pub const OLDEST_CLIENT: Self = Self {
        major: 0,
        minor: 1,
        patch: 0,
    };

    /// Reads `1.2.3`, and ignores a suffix such as `-rc.1`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-', '+']).map(|part| part.parse().ok());
        let mut next = || numbers.next().flatten();
        Some(Self {
            major: next()?,
            minor: next()?,
            patch: next()?,
        })
    }

    pub fn has_features_beyond(self, other: Self) -> bool {
        (self.major, self.minor) > (other.major, other.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
