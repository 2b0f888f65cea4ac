UPDATE farm SET probed_at = now()
