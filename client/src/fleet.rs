//! A farm's status, retention, workers and tokens.

use std::time::Duration;

use kiln_proto::v1::*;
use kiln_proto::{Digest, TokenId, WorkerId, time};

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

    /// The worker finishes its jobs and gets no more, even after a restart, until it is resumed.
    pub async fn drain_worker(&self, id: WorkerId) -> Result<()> {
        let request = || DrainWorkerRequest {
            worker_id: id.to_string(),
        };
        let drain = || async { self.worker_service().drain_worker(request()).await };
        self.call(drain).await.map(drop)
    }

    pub async fn resume_worker(&self, id: WorkerId) -> Result<()> {
        self.resume(ResumeWorkerRequest {
            worker_id: id.to_string(),
            ..ResumeWorkerRequest::default()
        })
        .await
    }

    /// Resumes all the workers with this name, connected or not.
    pub async fn resume_workers_named(&self, name: &str) -> Result<()> {
        self.resume(ResumeWorkerRequest {
            name: name.to_owned(),
            ..ResumeWorkerRequest::default()
        })
        .await
    }

    async fn resume(&self, request: ResumeWorkerRequest) -> Result<()> {
        let resume = || async { self.worker_service().resume_worker(request.clone()).await };
        self.call(resume).await.map(drop)
    }

    /// A link that signs one browser in to the dashboard as this client, and how long it waits.
    pub async fn sign_in_link(&self) -> Result<(String, Duration)> {
        let request = CreateSignInLinkRequest {};
        let create = || async { self.token_service().create_sign_in_link(request).await };
        let link = self.call(create).await?;
        let url = format!("{}{}", self.address(), link.path);
        Ok((url, time::from_wire(link.lifetime)))
    }

    /// This client's own token, without its secret.
    pub async fn caller(&self) -> Result<Token> {
        let get = || async { self.token_service().get_caller(GetCallerRequest {}).await };
        Ok(self.call(get).await?.token.unwrap_or_default())
    }

    /// Where a person can make a token of this random secret, and the code that they type there.
    pub async fn login_url(&self, secret: &str) -> Result<GetLoginUrlResponse> {
        let request = || GetLoginUrlRequest {
            sha256: Digest::of(secret).to_string(),
        };
        self.call(|| async { self.token_service().get_login_url(request()).await })
            .await
    }

    /// Ends the sign-in that this client uses.
    pub async fn log_out(&self) -> Result<()> {
        let end = || async { self.token_service().logout(LogoutRequest {}).await };
        self.call(end).await.map(drop)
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
