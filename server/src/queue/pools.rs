//! Pools: what a set of like workers offers, remembered for when it has none.

use kiln_proto::v1::{AuditAction, Capabilities, Pool, Role};
use kiln_proto::{Invalid, ProjectName, validate_pool_name};
use prost::Message;

use super::{Queue, fit};
use crate::access::Scope;
use crate::audit::Event;
use crate::columns::decode;
use crate::database::Purpose;
use crate::{Caller, Error, Result};

/// Checks an offer, and gives it the one form that all equal offers have.
pub(crate) fn checked_offer(scope: &Scope, offer: Option<Capabilities>) -> Result<Capabilities> {
    let mut offer = offer.ok_or_else(|| Invalid::missing("capabilities"))?;
    offer.validate()?;
    offer.project = match (offer.project.as_str(), scope) {
        (ProjectName::ALL, Scope::Farm) => ProjectName::ALL.into(),
        (ProjectName::ALL | "", _) => scope.project()?.to_string(),
        (named, _) => match named.parse()? {
            project if scope.has(&project) => project.to_string(),
            other => {
                return Err(Error::Denied(format!(
                    "this call may not serve the project {other}"
                )));
            }
        },
    };
    offer.queues.sort();
    offer.queues.dedup();
    Ok(offer)
}

fn no_such_pool(name: &str) -> Error {
    Error::NotFound(format!("pool {name}; see `kiln pools`"))
}

impl Queue {
    pub(crate) async fn declare_pool(
        &self,
        caller: &Caller,
        name: &str,
        offer: Option<Capabilities>,
    ) -> Result<()> {
        // All projects share the pools' names.
        if caller.principal.scope(&[Role::Worker]) != Scope::Farm {
            return Err(Error::Denied(
                "a pool needs a token for the whole farm; leave out --pool, or use such a token with --project".into(),
            ));
        }
        validate_pool_name(name)?;
        let declare = sqlx::query(sql!("pool_declare"))
            .bind(name)
            .bind(checked_offer(&caller.scope, offer)?.encode_to_vec());
        if declare.execute(&self.pool).await?.rows_affected() > 0 {
            self.forget_fleet_stats().await;
        }
        Ok(())
    }

    pub(crate) async fn remove_pool(&self, caller: &Caller, name: &str) -> Result<()> {
        validate_pool_name(name)?;
        let mut transaction = self.pool.begin(Purpose::Write).await?;
        let remove = sqlx::query(sql!("pool_remove")).bind(name);
        if remove.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(no_such_pool(name));
        }
        let event = Event::new(AuditAction::RemovePool, name);
        event.record(caller.token(), &mut *transaction).await?;
        transaction.commit().await?;
        self.forget_fleet_stats().await;
        Ok(())
    }

    /// With its load.
    pub(crate) async fn pool_named(&self, scope: &Scope, name: &str) -> Result<Pool> {
        validate_pool_name(name)?;
        let fleet_stats = self.fleet_stats(scope).await?;
        let pool = fleet_stats.pools.iter().find(|pool| pool.name == name);
        pool.cloned().ok_or_else(|| no_such_pool(name))
    }

    /// Smallest first, without their load.
    pub(super) async fn declared_pools(&self, scope: &Scope) -> Result<Vec<Pool>> {
        let query = sqlx::query_as(sql!("pools_list"));
        let rows: Vec<(String, Vec<u8>)> = query.fetch_all(&self.pool).await?;
        let mut offers = Vec::<(String, Capabilities)>::new();
        for (name, offer) in rows {
            offers.push((name, decode(&offer)?));
        }
        offers.retain(|(_, offer)| fit::serves(offer, scope));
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
        let pools = self.declared_pools(&Scope::Farm).await?.into_iter();
        let mut fleet = self.offers(&Scope::Farm).await?;
        fleet.extend(pools.filter_map(|pool| pool.capabilities));
        Ok(fleet)
    }
}
