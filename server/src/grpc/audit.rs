//! `kiln.v1.AuditService`.

use kiln_proto::v1::audit_service_server::AuditService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::audit;
use crate::services::Services;

#[tonic::async_trait]
impl AuditService for Services {
    async fn list_audit_events(
        &self,
        request: Request<ListAuditEventsRequest>,
    ) -> Reply<ListAuditEventsResponse> {
        let (caller, filter) = open(request)?;
        let page = audit::read(&self.database.pool, &caller.scope, &filter).await?;
        Ok(Response::new(page))
    }
}
