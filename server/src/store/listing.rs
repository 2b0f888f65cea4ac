//! What the store holds, whether the database knows of it or not.

use futures::{Stream, TryStreamExt, future};
use object_store::ObjectMeta;

use super::{BLOBS, MARKER, PROBE, Store, StoreError};
use crate::columns::Time;

pub(crate) struct Listed {
    pub object: String,
    pub size: u64,
}

impl Store {
    /// The objects from before `cutoff` that have the names of blobs.
    pub(crate) fn blobs_before(
        &self,
        cutoff: Time,
    ) -> impl Stream<Item = Result<Listed, StoreError>> {
        let describe = move |found: ObjectMeta| {
            let parts = found.location.prefix_match(&self.prefix)?;
            let [_, start, name] = &*Vec::from_iter(parts.map(|part| part.as_ref().to_owned()))
            else {
                return None;
            };
            name.split('.').next()?.parse::<kiln_proto::Digest>().ok()?;
            (found.last_modified < cutoff && name.starts_with(start)).then(|| Listed {
                object: format!("{BLOBS}/{start}/{name}"),
                size: found.size,
            })
        };
        let all = self.objects.list(Some(&self.path(BLOBS))).err_into();
        all.try_filter_map(move |found| future::ok(describe(found)))
    }

    /// The objects outside every folder whose names have this start, each with its time.
    async fn named(&self, start: &str) -> Result<Vec<(String, Time)>, StoreError> {
        let top = self.objects.list_with_delimiter(Some(&self.prefix)).await?;
        let describe = |found: &ObjectMeta| {
            let name = found
                .location
                .filename()
                .filter(|it| it.starts_with(start))?;
            Some((name.to_owned(), found.last_modified))
        };
        Ok(top.objects.iter().filter_map(describe).collect())
    }

    /// Whether its marker is the only one.
    pub(crate) async fn is_this_farm_s_alone(&self) -> Result<bool, StoreError> {
        let markers = self.named(MARKER).await?;
        Ok(matches!(&*markers, [(only, _)] if self.path(only) == self.marker()))
    }

    /// Those that coordinators died too soon to delete.
    pub(crate) async fn delete_probes_before(&self, cutoff: Time) -> Result<(), StoreError> {
        let probes = self.named(&format!("{PROBE}{}", self.farm)).await?;
        for (probe, _) in probes.iter().filter(|(_, time)| *time < cutoff) {
            self.delete(probe, None).await?;
        }
        Ok(())
    }
}
