//! The gRPC services: each service parses its request and calls the service layer.

mod artifacts;
mod audit;
mod coordinator;
mod jobs;
mod pools;
mod projects;
mod queues;
mod statistics;
mod tokens;
mod workers;

use kiln_proto::v1::artifact_service_server::ArtifactServiceServer;
use kiln_proto::v1::audit_service_server::AuditServiceServer;
use kiln_proto::v1::coordinator_service_server::CoordinatorServiceServer;
use kiln_proto::v1::job_service_server::JobServiceServer;
use kiln_proto::v1::pool_service_server::PoolServiceServer;
use kiln_proto::v1::project_service_server::ProjectServiceServer;
use kiln_proto::v1::queue_service_server::QueueServiceServer;
use kiln_proto::v1::statistics_service_server::StatisticsServiceServer;
use kiln_proto::v1::token_service_server::TokenServiceServer;
use kiln_proto::v1::worker_service_server::WorkerServiceServer;
use kiln_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES, ProjectName};
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::services::Services;
use crate::{Caller, Error, Result};

/// Enough to ask about 200,000 blobs at once, and small enough to bound an upload's memory.
const MAX_ARTIFACT_MESSAGE_BYTES: usize = 16 << 20;

type Reply<T> = Result<Response<T>, Status>;

/// The one project that a call works in.
fn project_of<T>(request: &Request<T>) -> Result<ProjectName> {
    Ok(Caller::of(request)?.scope.project()?)
}

/// Who makes a call, and what it asks.
fn open<T>(request: Request<T>) -> Result<(Caller, T)> {
    Ok((Caller::of(&request)?, request.into_inner()))
}

pub(crate) fn routes(services: &Services) -> Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let no_reflection = |error| Error::Internal(format!("cannot describe the API: {error}"));
    let queue = || services.queue.clone();
    Ok(Routes::default()
        .add_service(JobServiceServer::new(queue()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(
            WorkerServiceServer::new(workers::Workers(queue()))
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(QueueServiceServer::new(queue()))
        .add_service(PoolServiceServer::new(queue()))
        .add_service(
            StatisticsServiceServer::new(queue()).max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(
            ArtifactServiceServer::new(services.artifacts.clone())
                .max_decoding_message_size(MAX_ARTIFACT_MESSAGE_BYTES),
        )
        .add_service(CoordinatorServiceServer::new(services.clone()))
        .add_service(TokenServiceServer::new(services.clone()))
        .add_service(ProjectServiceServer::new(services.projects.clone()))
        .add_service(AuditServiceServer::new(services.clone()))
        .add_service(reflection().build_v1().map_err(no_reflection)?)
        .add_service(reflection().build_v1alpha().map_err(no_reflection)?))
}
