SELECT digest, size FROM blobs WHERE digest = ANY($1)
