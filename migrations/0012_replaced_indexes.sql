DROP INDEX live_jobs_in_order, live_jobs_running, ended_jobs_top_level, measurements_in_order;
