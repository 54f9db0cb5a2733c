"""Records in PostgreSQL. Only a gateway with `data.url` imports it, as it needs an extra."""
