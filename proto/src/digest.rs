//! SHA-256 digests, and the blobs that they name.

use std::str::FromStr;
use std::{fmt, io};

use sha2::{Digest as _, Sha256};

use crate::v1::{Blob, KeepBlobRequest};
use crate::{Invalid, validate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut digest = [0; 32];
        hex::decode_to_slice(text, &mut digest)
            .map_err(|_| Invalid::new("sha256", "must be 64 hexadecimal digits"))?;
        Ok(Self(digest))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A [`Blob`] whose digest is well formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlobRef {
    pub digest: Digest,
    pub size: u64,
}

impl BlobRef {
    pub fn parse(wire: Option<&Blob>) -> Result<Self, Invalid> {
        let wire = wire.ok_or_else(|| Invalid::missing("blob"))?;
        Ok(Self {
            digest: Digest::from_str(&wire.sha256).map_err(|error| error.within("blob"))?,
            size: wire.size,
        })
    }
}

impl From<BlobRef> for Blob {
    fn from(blob: BlobRef) -> Self {
        Self {
            sha256: blob.digest.to_string(),
            size: blob.size,
        }
    }
}

impl KeepBlobRequest {
    pub fn checked_blob(&self) -> Result<BlobRef, Invalid> {
        validate::text("name", &self.name)?;
        BlobRef::parse(self.blob.as_ref())
    }
}

/// Works out a blob's name as its content passes by.
#[derive(Clone, Default)]
pub struct Hasher {
    state: Sha256,
    size: u64,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
        self.size += bytes.len() as u64;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn finish(self) -> BlobRef {
        BlobRef {
            digest: Digest(self.state.finalize().into()),
            size: self.size,
        }
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_hash_to_the_published_vector() {
        let mut hasher = Hasher::default();
        hasher.update(b"a");
        hasher.update(b"bc");
        let wire = Blob {
            sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".into(),
            size: 3,
        };
        assert_eq!(hasher.finish(), BlobRef::parse(Some(&wire)).unwrap());
    }
}
