//! Blobs that nothing refers to, and what uploads have left behind.
//!
//! A blob goes only if a scan finds no reference to it, and it is still untouched when its row is
//! deleted. A reference that the scan cannot see yet either touched the blob first, or was copied
//! from a job or cache entry, whose removal touches the blob too. The row goes before the object.

use super::{BATCH, Run};
use crate::Result;
use crate::artifacts::Discarded;
use crate::columns::{Time, column};
use crate::database::Purpose;

/// Each scan reads every job, so it brings back many batches' worth.
const BLOBS_IN_A_SCAN: usize = 100_000;

impl Run<'_> {
    pub(super) async fn blobs(&mut self, cutoff: Time) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let mut scan = self.pool.begin(Purpose::Scan).await?;
            let query = sqlx::query_as(sql!("retention_unused_blobs"))
                .bind(cutoff)
                .bind(after)
                .bind(BLOBS_IN_A_SCAN as i64);
            let unused: Vec<([u8; 32], i64)> = query.fetch_all(&mut *scan).await?;
            scan.commit().await?;
            for batch in unused.chunks(BATCH) {
                let sizes = self.remove_blobs(batch, cutoff).await?;
                self.found.files += sizes.len() as u64;
                self.found.file_bytes += sizes.iter().sum::<i64>().cast_unsigned();
            }
            match unused.get(BLOBS_IN_A_SCAN - 1) {
                Some((last, _)) => after = last.to_vec(),
                None => return Ok(()),
            }
        }
    }

    /// Returns the sizes of those that it removed.
    async fn remove_blobs(&self, blobs: &[([u8; 32], i64)], cutoff: Time) -> Result<Vec<i64>> {
        if self.dry {
            return Ok(column(blobs, |(_, size)| *size));
        }
        let query = sqlx::query_as(sql!("retention_discard_blobs"))
            .bind(column(blobs, |(digest, _)| *digest))
            .bind(cutoff);
        let discarded: Vec<Discarded> = query.fetch_all(self.pool).await?;
        let sizes = column(&discarded, |loose| loose.size);
        self.artifacts.purge(discarded).await?;
        Ok(sizes)
    }

    /// Uploads that have been idle since `cutoff`, and objects whose deletion is pending.
    pub(super) async fn leftovers(&mut self, cutoff: Time) -> Result<()> {
        let mut after = String::new();
        loop {
            let query = sqlx::query_scalar(sql!("retention_leftovers"))
                .bind(cutoff)
                .bind(after)
                .bind(BATCH as i64);
            let objects: Vec<String> = query.fetch_all(self.pool).await?;
            let Some(last) = objects.last() else {
                return Ok(());
            };
            after = last.clone();
            if self.dry {
                self.found.leftovers += objects.len() as u64;
                continue;
            }
            let query = sqlx::query_as(sql!("retention_discard_leftovers"))
                .bind(objects)
                .bind(cutoff);
            let discarded: Vec<Discarded> = query.fetch_all(self.pool).await?;
            self.found.leftovers += discarded.len() as u64;
            self.artifacts.purge(discarded).await?;
        }
    }
}
