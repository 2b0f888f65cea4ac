//! A synchronous standby of a farm's Postgres.

use kiln::stack::Postgres;

use super::database::copy_data;
use super::{Farm, Proxy, Sandbox, until};

/// Fields drop in order, so its folder goes last.
pub(crate) struct Standby {
    _postgres: Postgres,
    /// Where coordinators reach it.
    pub link: Proxy,
    _replication: Proxy,
    pub sandbox: Sandbox,
}

impl Standby {
    /// This ends the farm's coordinator.
    pub(crate) async fn of(farm: &mut Farm) -> Self {
        let sandbox = Sandbox::new().await;
        (farm.server, farm.postgres) = (None, None);
        copy_data(&farm.path("postgres"), &sandbox.path("postgres"));
        sandbox.write("postgres/data/standby.signal", "");
        farm.postgres = Some(farm.start_postgres().await);
        let rules = "postgres/data/pg_hba.conf";
        let all = farm.read(rules) + "local replication all password\n";
        farm.write(rules, all);
        farm.execute_sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            .await;
        farm.execute_sql("SELECT pg_reload_conf()").await;

        let replication = farm.database_proxy().await.0;
        let (port, password) = (replication.address.port(), farm.database_password());
        let primary =
            format!("primary_conninfo=host=127.0.0.1 port={port} user=kiln password={password}");
        let postgres = sandbox.spawn_postgres(&[&primary]).await;
        until("the standby is synchronous", async || {
            farm.execute_sql("SELECT FROM pg_stat_replication WHERE sync_state = 'sync'")
                .await
                == 1
        })
        .await;
        Self {
            _postgres: postgres,
            link: sandbox.database_proxy().await.0,
            _replication: replication,
            sandbox,
        }
    }

    /// The flag of [`Sandbox::database_proxy`], with this as a second host.
    pub(crate) fn added_to(&self, flag: &str) -> String {
        let (hosts, name) = flag.rsplit_once('/').unwrap();
        format!("{hosts},{}/{name}", self.link.address)
    }

    pub(crate) async fn promote(&self) {
        let sql = self.sandbox.sql();
        let promoted = sqlx::query_scalar::<_, bool>("SELECT pg_promote()").fetch_one(&sql);
        assert!(promoted.await.unwrap());
    }
}
