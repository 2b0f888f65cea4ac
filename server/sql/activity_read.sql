SELECT * FROM activity WHERE minute >= $1
