SELECT spec FROM jobs WHERE id = $1
