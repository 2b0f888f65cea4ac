//! A bucket at the end of a slow link.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use super::{MIB, in_front_of};
use crate::rig::*;

/// Copies at no more than `rate` bytes a second.
async fn trickle(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, rate: usize) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        tokio::time::sleep(Duration::from_secs_f64(length as f64 / rate as f64)).await;
        if to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}

/// A farm whose coordinator writes and reads at these rates. Clients go straight to the bucket.
async fn farm_with_rates(minio: &Minio, [writing, reading]: [usize; 2]) -> Farm {
    let slow = in_front_of(minio, move |(from, to), (from_minio, to_minio)| {
        tokio::spawn(trickle(from, to_minio, writing));
        tokio::spawn(trickle(from_minio, to, reading));
    });
    let slow = slow.await.to_string();
    let flags = minio.flags().replace(minio.address(), &slow);
    let public = format!(
        "--s3-part-size 5MiB --s3-public-endpoint {}",
        minio.endpoint
    );
    Farm::with_flags(&format!("{flags} {public}")).await
}

#[tokio::test]
async fn a_request_that_takes_over_30_seconds_to_send_is_not_silent() {
    let minio = Minio::start().await;
    let farm = farm_with_rates(&minio, [200_000 / 35, 100 * MIB]).await;
    farm.sample("in", 200_000);
    farm.run("blob put in").await.ok();
}

#[tokio::test]
async fn reading_a_large_upload_back_outlasts_the_calls_that_wait_for_it() {
    let minio = Minio::start().await;
    let farm = farm_with_rates(&minio, [100 * MIB, 6 * MIB / 25]).await;
    let (proxy, file) = (farm.proxy().await, farm.sample("in", 6 * MIB));
    let upload = farm.spawn(&format!("blob put in --server {}", proxy.url()));
    // As a proxy does with a call that is silent for too long.
    let impatient = async {
        loop {
            tokio::time::sleep(Duration::from_secs(18)).await;
            proxy.cut();
        }
    };
    let stderr = tokio::select! {
        finished = upload.finish() => finished.ok().stderr,
        () = impatient => unreachable!(),
    };
    assert!(!stderr.contains("through the coordinator"), "{stderr}");
    farm.client
        .download(file.blob, &farm.path("back"))
        .await
        .unwrap();
}
