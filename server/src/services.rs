//! The service layer, which gRPC, REST and the dashboard all call.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::queue::Queue;
use crate::readiness::Readiness;
use crate::store::Store;
use crate::{Config, Database, Result, Tokens};

#[derive(Clone)]
pub(crate) struct Services {
    pub database: Database,
    pub queue: Queue,
    pub artifacts: Artifacts,
    pub tokens: Tokens,
    pub readiness: Readiness,
    pub config: Config,
}

impl Services {
    /// Long polls and watches end when `closing` is cancelled.
    pub(crate) async fn open(
        database: Database,
        config: Config,
        closing: CancellationToken,
    ) -> Result<Self> {
        config.retention.validate()?;
        database.check_schema().await?;
        let store = Arc::new(Store::open(&config.store, &database.pool).await?);
        let artifacts = Artifacts {
            pool: database.pool.clone(),
            store: store.clone(),
            max_blob: config.limits.max_blob,
            verifications: Arc::default(),
        };
        Ok(Self {
            queue: Queue::new(artifacts.clone(), &config, closing)?,
            tokens: Tokens::new(&database),
            readiness: Readiness::new(database.clone(), store).await,
            database,
            artifacts,
            config,
        })
    }
}
