"""The config file's keys, and how file, environment and flags become one `Settings`."""
