SELECT project FROM jobs WHERE id = $1
