//! Pools: what a set of like workers offers, remembered for when it has none.

use kiln_proto::v1::{Capabilities, Pool};
use kiln_proto::{Invalid, validate_pool_name};
use prost::Message;

use super::Queue;
use crate::columns::decode;
use crate::{Error, Result};

/// Checks an offer, and gives it the one form that all equal offers have.
pub(crate) fn checked_offer(offer: Option<Capabilities>) -> Result<Capabilities, Invalid> {
    let mut offer = offer.ok_or_else(|| Invalid::missing("capabilities"))?;
    offer.validate()?;
    offer.queues.sort();
    offer.queues.dedup();
    Ok(offer)
}

fn no_such_pool(name: &str) -> Error {
    Error::NotFound(format!("pool {name}; see `kiln pools`"))
}

impl Queue {
    pub(crate) async fn declare_pool(&self, name: &str, offer: Option<Capabilities>) -> Result<()> {
        validate_pool_name(name)?;
        let declare = sqlx::query(sql!("pool_declare"))
            .bind(name)
            .bind(checked_offer(offer)?.encode_to_vec());
        if declare.execute(&self.pool).await?.rows_affected() > 0 {
            self.forget_fleet_stats().await;
        }
        Ok(())
    }

    pub(crate) async fn remove_pool(&self, name: &str) -> Result<()> {
        validate_pool_name(name)?;
        let remove = sqlx::query(sql!("pool_remove")).bind(name);
        if remove.execute(&self.pool).await?.rows_affected() == 0 {
            return Err(no_such_pool(name));
        }
        self.forget_fleet_stats().await;
        Ok(())
    }

    /// With its load.
    pub(crate) async fn pool_named(&self, name: &str) -> Result<Pool> {
        validate_pool_name(name)?;
        let fleet_stats = self.fleet_stats().await?;
        let pool = fleet_stats.pools.iter().find(|pool| pool.name == name);
        pool.cloned().ok_or_else(|| no_such_pool(name))
    }

    /// Smallest first, without their load.
    pub(super) async fn declared_pools(&self) -> Result<Vec<Pool>> {
        let query = sqlx::query_as(sql!("pools_list"));
        let rows: Vec<(String, Vec<u8>)> = query.fetch_all(&self.pool).await?;
        let mut offers = Vec::<(String, Capabilities)>::new();
        for (name, offer) in rows {
            offers.push((name, decode(&offer)?));
        }
        offers.sort_by_key(|(name, offer)| {
            let extras = offer.labels.len() + offer.tools.len();
            (offer.memory_bytes, offer.slots, extras, name.clone())
        });
        let pool = |(name, offer)| Pool {
            name,
            capabilities: Some(offer),
            ..Pool::default()
        };
        Ok(offers.into_iter().map(pool).collect())
    }

    /// The offers of the connected workers, and of those that a pool could start.
    pub(super) async fn possible_fleet(&self) -> Result<Vec<Capabilities>> {
        let pools = self.declared_pools().await?.into_iter();
        let mut fleet = self.fleet().await?;
        fleet.extend(pools.filter_map(|pool| pool.capabilities));
        Ok(fleet)
    }
}
