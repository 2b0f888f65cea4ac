//! `kiln.v1.TokenService`.

use kiln_proto::v1::token_service_server::TokenService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::Caller;
use crate::services::Services;
use crate::tokens::login_code;

#[tonic::async_trait]
impl TokenService for Services {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Reply<CreateTokenResponse> {
        let (caller, asked) = open(request)?;
        Ok(Response::new(self.tokens.create(&caller, asked).await?))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        let tokens = self.tokens.list(&Caller::of(&request)?).await?;
        Ok(Response::new(ListTokensResponse { tokens }))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Reply<RevokeTokenResponse> {
        let (caller, asked) = open(request)?;
        self.tokens.revoke(&caller, asked.token_id.parse()?).await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }

    async fn create_sign_in_link(
        &self,
        request: Request<CreateSignInLinkRequest>,
    ) -> Reply<CreateSignInLinkResponse> {
        let token = Caller::of(&request)?.token();
        Ok(Response::new(self.tokens.create_link(token).await?))
    }

    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let token = Some(Caller::of(&request)?.principal.token.clone());
        Ok(Response::new(GetCallerResponse { token }))
    }

    async fn get_login_url(
        &self,
        request: Request<GetLoginUrlRequest>,
    ) -> Reply<GetLoginUrlResponse> {
        let hash = request.get_ref().sha256.parse()?;
        Ok(Response::new(GetLoginUrlResponse {
            url: self.provider()?.sign_in_url(&format!("/login/{hash}")),
            code: login_code(hash),
        }))
    }

    async fn logout(&self, request: Request<LogoutRequest>) -> Reply<LogoutResponse> {
        self.tokens.log_out(&Caller::of(&request)?).await?;
        Ok(Response::new(LogoutResponse {}))
    }
}
