SELECT needs_migration FROM farm
