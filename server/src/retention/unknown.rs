//! Objects that the database knows nothing of, as after a restore from a dump that is older than they.

use std::collections::HashSet;
use std::pin::pin;

use futures::{StreamExt, TryStreamExt};

use super::{ABANDONED_AFTER, Run};
use crate::Result;
use crate::columns::{Time, column};
use crate::database::Purpose;

/// Each look reads every blob's row.
const OBJECTS_IN_A_LOOK: usize = 100_000;

impl Run<'_> {
    /// Removes those that were written before `cutoff`.
    pub(super) async fn unknown_objects(&mut self, cutoff: Time) -> Result<()> {
        let store = &self.artifacts.store;
        if !self.dry {
            store
                .delete_probes_before(self.cutoff(ABANDONED_AFTER))
                .await?;
        }
        if !store.is_this_farm_s_alone().await? {
            tracing::warn!(
                "the store has another farm's marker, so files that this farm does not know are kept"
            );
            return Ok(());
        }
        let mut looks = pin!(store.blobs_before(cutoff).chunks(OBJECTS_IN_A_LOOK));
        while let Some(listed) = looks.next().await {
            let mut listed = listed.into_iter().collect::<Result<Vec<_>, _>>()?;
            let mut scan = self.pool.begin(Purpose::Scan).await?;
            let query = sqlx::query_scalar(sql!("retention_unknown_objects"))
                .bind(column(&listed, |found| found.object.clone()));
            let unknown: HashSet<String> = query.fetch(&mut *scan).try_collect().await?;
            scan.commit().await?;
            listed.retain(|found| unknown.contains(&found.object));
            self.found.files += listed.len() as u64;
            self.found.file_bytes += listed.iter().map(|found| found.size).sum::<u64>();
            if !self.dry {
                let objects = listed.into_iter().map(|found| (found.object, None));
                self.artifacts.delete(objects.collect()).await?;
            }
        }
        Ok(())
    }
}
