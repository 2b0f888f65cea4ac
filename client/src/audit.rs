//! A farm's audit log.

use kiln_proto::v1::audit_service_client::AuditServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn audit_service(&self) -> AuditServiceClient<Transport> {
        AuditServiceClient::new(self.transport())
    }

    /// Up to `limit` events that match the filter, newest first.
    pub async fn audit_events(
        &self,
        mut filter: ListAuditEventsRequest,
        limit: usize,
    ) -> Result<Vec<AuditEvent>> {
        let mut events = Vec::new();
        while events.len() < limit {
            filter.page_size = (limit - events.len()).min(1000) as u32;
            let list = || async { self.audit_service().list_audit_events(filter.clone()).await };
            let page = self.call(list).await?;
            events.extend(page.events);
            filter.page_token = page.next_page_token;
            if filter.page_token.is_empty() {
                break;
            }
        }
        Ok(events)
    }
}
