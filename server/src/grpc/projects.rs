//! `kiln.v1.ProjectService`.

use kiln_proto::v1::project_service_server::ProjectService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::Caller;
use crate::projects::Projects;

#[tonic::async_trait]
impl ProjectService for Projects {
    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Reply<ListProjectsResponse> {
        let projects = self.list(&Caller::of(&request)?.scope).await?;
        Ok(Response::new(ListProjectsResponse { projects }))
    }

    async fn create_project(
        &self,
        request: Request<CreateProjectRequest>,
    ) -> Reply<CreateProjectResponse> {
        let (caller, asked) = open(request)?;
        self.create(&asked.name.parse()?, caller.token()).await?;
        Ok(Response::new(CreateProjectResponse {}))
    }

    async fn set_project_limits(
        &self,
        request: Request<SetProjectLimitsRequest>,
    ) -> Reply<SetProjectLimitsResponse> {
        let (caller, asked) = open(request)?;
        let (name, limits) = (asked.name.parse()?, asked.limits.unwrap_or_default());
        self.set_limits(&name, limits, caller.token()).await?;
        Ok(Response::new(SetProjectLimitsResponse {}))
    }
}
