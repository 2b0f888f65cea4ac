//! `kiln.v1.PoolService`.

use kiln_proto::v1::pool_service_server::PoolService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::Reply;
use crate::queue::Queue;

#[tonic::async_trait]
impl PoolService for Queue {
    async fn declare_pool(
        &self,
        request: Request<DeclarePoolRequest>,
    ) -> Reply<DeclarePoolResponse> {
        let DeclarePoolRequest { name, capabilities } = request.into_inner();
        self.declare_pool(&name, capabilities).await?;
        Ok(Response::new(DeclarePoolResponse {}))
    }

    async fn list_pools(&self, _: Request<ListPoolsRequest>) -> Reply<ListPoolsResponse> {
        let pools = self.fleet_stats().await?.pools.clone();
        Ok(Response::new(ListPoolsResponse { pools }))
    }

    async fn remove_pool(&self, request: Request<RemovePoolRequest>) -> Reply<RemovePoolResponse> {
        self.remove_pool(&request.get_ref().name).await?;
        Ok(Response::new(RemovePoolResponse {}))
    }
}
