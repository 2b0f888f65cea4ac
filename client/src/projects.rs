//! A farm's projects.

use kiln_proto::ProjectName;
use kiln_proto::v1::project_service_client::ProjectServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn project_service(&self) -> ProjectServiceClient<Transport> {
        ProjectServiceClient::new(self.transport())
    }

    /// Those in which the token has a role.
    pub async fn projects(&self) -> Result<Vec<Project>> {
        let list = || async {
            self.project_service()
                .list_projects(ListProjectsRequest {})
                .await
        };
        Ok(self.call(list).await?.projects)
    }

    /// One that exists stays as it is.
    pub async fn create_project(&self, name: &ProjectName) -> Result<()> {
        let request = || CreateProjectRequest {
            name: name.to_string(),
        };
        let create = || async { self.project_service().create_project(request()).await };
        self.call(create).await.map(drop)
    }

    /// Replaces both of its limits.
    pub async fn limit_project(&self, name: &ProjectName, limits: ProjectLimits) -> Result<()> {
        let request = || SetProjectLimitsRequest {
            name: name.to_string(),
            limits: Some(limits),
        };
        let set = || async { self.project_service().set_project_limits(request()).await };
        self.call(set).await.map(drop)
    }
}
