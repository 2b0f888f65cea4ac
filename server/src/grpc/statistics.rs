//! `kiln.v1.StatisticsService`.

use kiln_proto::v1::statistics_service_server::StatisticsService;
use kiln_proto::v1::*;
use tonic::{Request, Response};

use super::{Reply, open};
use crate::Caller;
use crate::queue::Queue;

#[tonic::async_trait]
impl StatisticsService for Queue {
    async fn get_statistics(
        &self,
        request: Request<GetStatisticsRequest>,
    ) -> Reply<GetStatisticsResponse> {
        let (caller, asked) = open(request)?;
        Ok(Response::new(self.statistics(&caller.scope, asked).await?))
    }

    async fn list_benchmarks(
        &self,
        request: Request<ListBenchmarksRequest>,
    ) -> Reply<ListBenchmarksResponse> {
        let page = self
            .latest_results(
                &Caller::of(&request)?.home_project()?,
                &request.get_ref().page_token,
            )
            .await?;
        Ok(Response::new(page))
    }

    async fn compare_benchmarks(
        &self,
        request: Request<CompareBenchmarksRequest>,
    ) -> Reply<CompareBenchmarksResponse> {
        let (caller, asked) = open(request)?;
        Ok(Response::new(self.compare(&caller, asked).await?))
    }

    async fn read_benchmark(
        &self,
        request: Request<ReadBenchmarkRequest>,
    ) -> Reply<ReadBenchmarkResponse> {
        let results = self
            .results_of(&Caller::of(&request)?.home_project()?, request.get_ref())
            .await?;
        Ok(Response::new(results))
    }
}
