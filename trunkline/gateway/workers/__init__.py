"""The gateway's side of the workers: their pool, the link to each, and leases."""
