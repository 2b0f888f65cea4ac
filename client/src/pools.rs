//! A farm's worker pools, and its statistics.

use kiln_proto::MAX_MESSAGE_BYTES;
use kiln_proto::v1::pool_service_client::PoolServiceClient;
use kiln_proto::v1::statistics_service_client::StatisticsServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn pool_service(&self) -> PoolServiceClient<Transport> {
        PoolServiceClient::new(self.transport())
    }

    pub fn statistics_service(&self) -> StatisticsServiceClient<Transport> {
        StatisticsServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub async fn pools(&self) -> Result<Vec<Pool>> {
        let list = || async { self.pool_service().list_pools(ListPoolsRequest {}).await };
        Ok(self.call(list).await?.pools)
    }

    pub async fn declare_pool(&self, name: &str, offer: Capabilities) -> Result<()> {
        let request = || DeclarePoolRequest {
            name: name.into(),
            capabilities: Some(offer.clone()),
        };
        let declare = || async { self.pool_service().declare_pool(request()).await };
        self.call(declare).await.map(drop)
    }

    pub async fn remove_pool(&self, name: &str) -> Result<()> {
        let request = RemovePoolRequest { name: name.into() };
        self.reply(self.pool_service().remove_pool(request).await)
            .map(drop)
    }

    pub async fn statistics(&self, request: GetStatisticsRequest) -> Result<GetStatisticsResponse> {
        self.call(|| async { self.statistics_service().get_statistics(request).await })
            .await
    }

    /// One benchmark's results, newest first.
    pub async fn benchmark_results(
        &self,
        series: ReadBenchmarkRequest,
    ) -> Result<Vec<BenchmarkResult>> {
        let read = || async {
            self.statistics_service()
                .read_benchmark(series.clone())
                .await
        };
        Ok(self.call(read).await?.results)
    }
}
