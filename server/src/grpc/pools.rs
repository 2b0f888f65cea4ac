//! `kiln.v1.PoolService`.

use kiln_proto::v1::pool_service_server::PoolService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::Caller;
use crate::queue::Queue;

#[tonic::async_trait]
impl PoolService for Queue {
    async fn declare_pool(
        &self,
        request: Request<DeclarePoolRequest>,
    ) -> Reply<DeclarePoolResponse> {
        let (caller, DeclarePoolRequest { name, capabilities }) = open(request)?;
        self.declare_pool(&caller, &name, capabilities).await?;
        Ok(Response::new(DeclarePoolResponse {}))
    }

    async fn list_pools(&self, request: Request<ListPoolsRequest>) -> Reply<ListPoolsResponse> {
        let pools = self.fleet_stats(&Caller::of(&request)?.scope).await?.pools;
        Ok(Response::new(ListPoolsResponse { pools }))
    }

    async fn remove_pool(&self, request: Request<RemovePoolRequest>) -> Reply<RemovePoolResponse> {
        let (caller, asked) = open(request)?;
        self.remove_pool(&caller, &asked.name).await?;
        Ok(Response::new(RemovePoolResponse {}))
    }
}
