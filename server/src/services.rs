//! The service layer, which gRPC, REST and the dashboard all call.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::artifacts::Artifacts;
use crate::oidc::Provider;
use crate::projects::Projects;
use crate::queue::Queue;
use crate::readiness::Readiness;
use crate::store::Store;
use crate::{Config, Database, Error, Result, Tokens};

#[derive(Clone)]
pub(crate) struct Services {
    pub database: Database,
    pub queue: Queue,
    pub artifacts: Artifacts,
    pub tokens: Tokens,
    pub projects: Projects,
    pub provider: Option<Arc<Provider>>,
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
        let provider = config.oidc.clone().map(Provider::new).transpose()?;
        database.check_schema().await?;
        let store = Arc::new(Store::open(&config.store, &database.pool).await?);
        let artifacts = Artifacts {
            pool: database.pool.clone(),
            store: store.clone(),
            max_blob: config.limits.max_blob,
            verifications: Arc::default(),
        };
        Ok(Self {
            queue: Queue::new(&database, artifacts.clone(), &config, closing)?,
            tokens: Tokens::new(&database),
            projects: Projects::new(database.pool.clone()),
            provider: provider.map(Arc::new),
            readiness: Readiness::new(database.clone(), store).await,
            database,
            artifacts,
            config,
        })
    }

    pub(crate) fn provider(&self) -> Result<&Provider> {
        let advice =
            "this farm has no single sign-on; get a token from its admin, and set KILN_TOKEN";
        (self.provider.as_deref()).ok_or_else(|| Error::Precondition(advice.into()))
    }
}
