//! `kiln.v1.TokenService`.

use kiln_proto::v1::token_service_server::TokenService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::Reply;
use crate::{Caller, Tokens};

#[tonic::async_trait]
impl TokenService for Tokens {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Reply<CreateTokenResponse> {
        Ok(Response::new(self.create(request.into_inner()).await?))
    }

    async fn list_tokens(&self, _: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let tokens = self.list().await?;
        Ok(Response::new(ListTokensResponse { tokens }))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Reply<RevokeTokenResponse> {
        self.revoke(request.get_ref().token_id.parse()?).await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }

    async fn create_sign_in_link(
        &self,
        request: Request<CreateSignInLinkRequest>,
    ) -> Reply<CreateSignInLinkResponse> {
        let token = Caller::of(&request)?.token;
        Ok(Response::new(self.create_link(token).await?))
    }
}
