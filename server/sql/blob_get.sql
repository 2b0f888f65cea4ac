SELECT digest, size, object FROM blobs WHERE digest = $1
