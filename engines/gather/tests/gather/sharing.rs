//! Many tasks and tables on one pool, and requests that are dropped.

use std::fs;
use std::time::{Duration, Instant};

use kiln_gather::Mode;
use tokio::task::JoinSet;

use crate::numbered::{ENGINES, Numbered, pool};

fn random(count: usize, rows: i64) -> Vec<i64> {
    (0..count).map(|_| fastrand::i64(-rows..rows)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_share_a_pool_while_others_drop_their_requests() {
    let files = std::sync::Arc::new([400, 512, 4096].map(|bytes| Numbered::new(2000, bytes)));
    for engine in ENGINES {
        let pool = pool(engine);
        let tables = [0, 1, 2].map(|file| pool.open(&files[file].path, Mode::Direct).unwrap());
        let mut tasks = JoinSet::new();
        for task in 0..120 {
            let (table, files) = (tables[task % 3].clone(), files.clone());
            tasks.spawn(async move {
                for _ in 0..5 {
                    let abandoned = table.gather(&random(200, 2000));
                    let indices = random(fastrand::usize(..20), 2000);
                    let rows = table.gather(&indices).await.unwrap();
                    drop(abandoned);
                    files[task % 3].check(&indices, &rows);
                }
            });
        }
        drop((pool, tables));
        tasks.join_all().await;
    }
}

#[test]
fn a_request_outlives_its_table_and_pool_and_then_every_descriptor_is_closed() {
    for engine in ENGINES {
        let file = Numbered::new(4000, 4096);
        let descriptors = || {
            let open = fs::read_dir("/proc/self/fd").unwrap().flatten();
            let targets = open.filter_map(|entry| fs::read_link(entry.path()).ok());
            let path = file.path.canonicalize().unwrap();
            targets.filter(|target| *target == path).count()
        };
        let (table, indices) = (file.open(engine, Mode::Direct), random(500, 4000));
        assert!(descriptors() > 0);
        let [dropped, kept] = [(); 2].map(|()| table.gather(&indices));
        drop((dropped, table));
        file.check(&indices, &kept.wait().unwrap());

        let deadline = Instant::now() + Duration::from_secs(60);
        while descriptors() > 0 {
            assert!(Instant::now() < deadline, "{engine} keeps the file open");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
