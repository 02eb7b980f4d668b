"""Runs a job's graph on this machine or on a cluster."""
