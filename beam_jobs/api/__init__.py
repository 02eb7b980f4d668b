"""`beam_jobs.run`: the side in the caller's process, and the child process that does the work."""
