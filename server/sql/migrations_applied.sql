SELECT version, checksum FROM _sqlx_migrations WHERE success
