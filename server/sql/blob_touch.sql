UPDATE blobs SET touched_at = now() WHERE digest = $1 AND size = $2
