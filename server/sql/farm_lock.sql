SELECT id, store_marked FROM farm FOR UPDATE
