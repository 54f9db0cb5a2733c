"""What any part may use: errors, tasks, logging, sockets and model downloads."""
