//! A farm's status, retention, workers and tokens.

use kiln_proto::TokenId;
use kiln_proto::v1::*;

use crate::{Client, Result};

impl Client {
    /// The version of the coordinator that answers, and whatever keeps it from being ready.
    pub async fn status(&self) -> Result<GetStatusResponse> {
        self.reply(
            self.coordinator_service()
                .get_status(GetStatusRequest {})
                .await,
        )
    }

    /// Applies retention now, which can take minutes, and returns what was or would be removed.
    pub async fn collect_garbage(&self, request: CollectGarbageRequest) -> Result<Garbage> {
        let reply = self.coordinator_service().collect_garbage(request).await;
        Ok(self.reply(reply)?.garbage.unwrap_or_default())
    }

    pub async fn workers(&self) -> Result<Vec<Worker>> {
        let list = || async {
            self.worker_service()
                .list_workers(ListWorkersRequest {})
                .await
        };
        Ok(self.call(list).await?.workers)
    }

    pub async fn create_token(&self, request: CreateTokenRequest) -> Result<CreateTokenResponse> {
        self.reply(self.token_service().create_token(request).await)
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let list = || async { self.token_service().list_tokens(ListTokensRequest {}).await };
        Ok(self.call(list).await?.tokens)
    }

    pub async fn revoke_token(&self, id: TokenId) -> Result<()> {
        let request = || RevokeTokenRequest {
            token_id: id.to_string(),
        };
        self.call(|| async { self.token_service().revoke_token(request()).await })
            .await?;
        Ok(())
    }
}
