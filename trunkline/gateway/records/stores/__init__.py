"""The stores that a fleet shares. Only `database` and `bucket` import their libraries."""
