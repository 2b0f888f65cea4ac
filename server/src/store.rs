//! The object store, a folder or an S3 bucket. It knows objects by name, and nothing of digests.

mod bucket;
mod error;
mod folder;
mod listing;
mod write;

use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kiln_proto::CHUNK_BYTES;
use object_store::path::Path;
use object_store::{GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use uuid::Uuid;

pub(crate) use bucket::{Bucket, part_size};
pub use bucket::{BucketConfig, Credentials};
pub use error::StoreError;

use crate::Result;
use crate::database::{Pool, Purpose};

/// How the names of each kind of object start.
const MARKER: &str = "farm-";
const PROBE: &str = "probe-";
pub(crate) const BLOBS: &str = "sha256";

pub(crate) type Content = BoxStream<'static, Result<Bytes>>;

#[derive(Clone)]
pub enum Location {
    /// All coordinators of a farm must share it.
    Folder(PathBuf),
    Bucket(Box<BucketConfig>),
}

#[derive(Clone)]
pub struct StoreConfig {
    pub location: Location,
    /// Use the store even if it is not the one that the farm has used so far.
    pub adopt: bool,
    /// How to start this coordinator with `adopt`, for the error about a store that is lost.
    pub adoption_advice: &'static str,
}

enum Backend {
    Folder(PathBuf),
    Bucket(Bucket),
}

pub(crate) struct Store {
    objects: Arc<dyn ObjectStore>,
    backend: Backend,
    /// Put before every object's name.
    prefix: Path,
    farm: Uuid,
    adoption_advice: &'static str,
}

impl Store {
    /// Opens the farm's store. The first coordinator leaves a marker in it, by which all can tell
    /// a missing object from a store that is unmounted, misnamed or not shared.
    pub(crate) async fn open(config: &StoreConfig, pool: &Pool) -> Result<Self> {
        let mut transaction = pool.begin(Purpose::Plain).await?;
        let query = sqlx::query_as(sql!("farm_lock"));
        let (farm, marked): (Uuid, bool) = query.fetch_one(&mut *transaction).await?;
        let may_mark = !marked || config.adopt;
        if marked {
            transaction.rollback().await?;
            return Self::attach(config, farm, may_mark).await;
        }
        let store = Self::attach(config, farm, may_mark).await?;
        let mark = sqlx::query(sql!("farm_mark_store"));
        mark.execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(store)
    }

    async fn attach(config: &StoreConfig, farm: Uuid, may_mark: bool) -> Result<Self> {
        let (location, advice) = (&config.location, config.adoption_advice);
        let store = match location {
            Location::Folder(folder) if !may_mark && !folder.exists() => {
                return Err(StoreError::Unmarked { advice }.into());
            }
            Location::Folder(folder) => Self {
                objects: Arc::new(folder::open(folder)?),
                backend: Backend::Folder(folder.clone()),
                prefix: Path::default(),
                farm,
                adoption_advice: advice,
            },
            Location::Bucket(config) => {
                let bucket = Bucket::new(config)?;
                Self {
                    objects: bucket.objects(),
                    backend: Backend::Bucket(bucket),
                    prefix: config.prefix.as_str().into(),
                    farm,
                    adoption_advice: advice,
                }
            }
        };
        match store.check_marker().await {
            Err(StoreError::Unmarked { .. }) if may_mark => {
                store.write_marker(&store.marker()).await?
            }
            other => other?,
        }
        if let Location::Folder(folder) = location {
            folder::make_private(folder)?;
        }
        Ok(store)
    }

    pub(crate) fn bucket(&self) -> Option<&Bucket> {
        match &self.backend {
            Backend::Bucket(bucket) => Some(bucket),
            Backend::Folder(_) => None,
        }
    }

    pub(crate) fn path(&self, object: &str) -> Path {
        let name = Path::from(object);
        self.prefix.parts().chain(name.parts()).collect()
    }

    fn marker(&self) -> Path {
        self.path(&format!("{MARKER}{}", self.farm))
    }

    /// A new name for an object of no value. Some stores take only one write a second to a name.
    pub(crate) fn probe_path(&self) -> Path {
        self.path(&format!("{PROBE}{}-{}", self.farm, Uuid::now_v7().simple()))
    }

    async fn write_marker(&self, path: &Path) -> Result<(), StoreError> {
        let note = "Kiln keeps a farm's files here.\n";
        self.objects.put(path, note.into()).await?;
        Ok(())
    }

    /// It is fetched whole, since a refused HEAD request does not say why.
    pub(crate) async fn check_marker(&self) -> Result<(), StoreError> {
        match self.objects.get(&self.marker()).await {
            Ok(found) => Ok(found.bytes().await.map(drop)?),
            Err(error) if error::is_missing_object(&error) => Err(StoreError::Unmarked {
                advice: self.adoption_advice,
            }),
            Err(error) => Err(error.into()),
        }
    }

    /// Succeeds if this is the farm's store, and it takes writes.
    pub(crate) async fn probe(&self) -> Result<(), StoreError> {
        self.check_marker().await?;
        let path = self.probe_path();
        self.write_marker(&path).await?;
        Ok(self.objects.delete(&path).await?)
    }

    /// Nothing, if the store is there and the object is not.
    async fn found<T>(&self, outcome: object_store::Result<T>) -> Result<Option<T>, StoreError> {
        match outcome {
            Err(error) if error::is_missing_object(&error) => {
                self.check_marker().await.map(|()| None)
            }
            other => Ok(Some(other?)),
        }
    }

    pub(crate) async fn size(&self, object: &str) -> Result<Option<u64>, StoreError> {
        let head = self.objects.head(&self.path(object)).await;
        Ok(self.found(head).await?.map(|metadata| metadata.size))
    }

    pub(crate) async fn read(
        &self,
        object: &str,
        range: Option<Range<u64>>,
    ) -> Result<Option<Content>> {
        let options = GetOptions::new().with_range(range);
        let got = self.objects.get_opts(&self.path(object), options).await;
        let Some(found) = self.found(got).await? else {
            return Ok(None);
        };
        Ok(Some(match found.payload {
            GetResultPayload::Stream(stream) => stream.err_into().boxed(),
            // A file's own stream reads 8 KiB at a time, each on another thread.
            GetResultPayload::File(mut file, _) => {
                let Range { start, end } = found.range;
                let sought = file.seek(SeekFrom::Start(start));
                sought.map_err(|error| StoreError::of(&error))?;
                let part = tokio::fs::File::from_std(file).take(end - start);
                ReaderStream::with_capacity(part, CHUNK_BYTES)
                    .map_err(|error| StoreError::of(&error).into())
                    .boxed()
            }
        }))
    }

    /// Deletes an object, and whatever an unfinished upload of it has left.
    pub(crate) async fn delete(
        &self,
        object: &str,
        multipart_id: Option<&str>,
    ) -> Result<(), StoreError> {
        let path = self.path(object);
        match (&self.backend, multipart_id) {
            (Backend::Bucket(bucket), Some(id)) => {
                self.found(bucket.abandon_parts(&path, id).await).await?;
            }
            (Backend::Bucket(_), None) => {}
            (Backend::Folder(folder), _) => {
                // Where `object_store` keeps the first, here the only, upload of a name.
                match tokio::fs::remove_file(folder.join(format!("{object}#1"))).await {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        return Err(StoreError::of(&error));
                    }
                    _ => {}
                }
            }
        }
        self.found(self.objects.delete(&path).await).await?;
        Ok(())
    }
}
