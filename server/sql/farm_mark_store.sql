UPDATE farm SET store_marked = true
