"""Zip and tar files, read as folders. `mounts` decides which are opened, and `store` serves their members."""
