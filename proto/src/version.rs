//! Kiln's version, which clients and coordinators tell each other with every call. A new minor
//! version may add to the API, and a patch may not.

pub use semver::Version;

/// The request and response header that carries it.
pub const HEADER: &str = "kiln-version";
pub const CURRENT: &str = env!("CARGO_PKG_VERSION");
/// Raise this only when older clients can no longer be served correctly.
pub const OLDEST_CLIENT: Version = Version::new(0, 1, 0);
/// Each release's version and encoded `FileDescriptorSet`, oldest first.
pub const RELEASES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/releases.rs"));

pub fn current() -> Version {
    parse(CURRENT).expect("Cargo accepts only semantic versions")
}

/// Drops a suffix such as `-rc.1`, since a release candidate has the API of its release.
pub fn parse(text: &str) -> Option<Version> {
    let full = Version::parse(text).ok()?;
    Some(Version::new(full.major, full.minor, full.patch))
}
