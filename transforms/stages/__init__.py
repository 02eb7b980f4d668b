"""The stages of the one graph: list, split, fit, plan, write and publish. Scan is `transforms.scan`."""
