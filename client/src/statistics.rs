//! A farm's statistics, and its benchmarks' results.

use kiln_proto::MAX_MESSAGE_BYTES;
use kiln_proto::v1::statistics_service_client::StatisticsServiceClient;
use kiln_proto::v1::*;

use crate::{Client, Result, Transport};

impl Client {
    pub fn statistics_service(&self) -> StatisticsServiceClient<Transport> {
        StatisticsServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub async fn statistics(&self, request: GetStatisticsRequest) -> Result<GetStatisticsResponse> {
        self.call(|| async { self.statistics_service().get_statistics(request).await })
            .await
    }

    /// The latest result for each benchmark, machine class and metric.
    pub async fn latest_benchmark_results(&self) -> Result<Vec<BenchmarkResult>> {
        let (mut all, mut request) = (Vec::new(), ListBenchmarksRequest::default());
        loop {
            let list = || async {
                self.statistics_service()
                    .list_benchmarks(request.clone())
                    .await
            };
            let page = self.call(list).await?;
            all.extend(page.results);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Judges the results B against the baseline A. A regression is an answer, and no error.
    pub async fn compare_benchmarks(
        &self,
        request: CompareBenchmarksRequest,
    ) -> Result<Comparison> {
        let compare = || async {
            self.statistics_service()
                .compare_benchmarks(request.clone())
                .await
        };
        Ok(self.call(compare).await?.comparison.unwrap_or_default())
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
