//! A farm's worker pools.

use kiln_proto::v1::pool_service_client::PoolServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn pool_service(&self) -> PoolServiceClient<Transport> {
        PoolServiceClient::new(self.transport())
    }

    pub async fn pools(&self) -> Result<Vec<Pool>> {
        let list = || async { self.pool_service().list_pools(ListPoolsRequest {}).await };
        Ok(self.call(list).await?.pools)
    }

    pub async fn declare_pool(&self, name: &str, offer: Capabilities) -> Result<()> {
        let request = || DeclarePoolRequest {
            name: name.into(),
            capabilities: Some(offer.clone()),
        };
        let declare = || async { self.pool_service().declare_pool(request()).await };
        self.call(declare).await.map(drop)
    }

    pub async fn remove_pool(&self, name: &str) -> Result<()> {
        let request = RemovePoolRequest { name: name.into() };
        self.reply(self.pool_service().remove_pool(request).await)
            .map(drop)
    }
}
