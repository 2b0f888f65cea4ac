//! `kiln.v1.CoordinatorService`.

use kiln_proto::Version;
use kiln_proto::v1::coordinator_service_server::CoordinatorService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::Reply;
use crate::Coordinator;

#[tonic::async_trait]
impl CoordinatorService for Coordinator {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        Ok(Response::new(GetStatusResponse {
            version: Version::CURRENT.to_string(),
            problems: self.readiness.problems(),
        }))
    }
}
