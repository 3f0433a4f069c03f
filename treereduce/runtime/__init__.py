"""The real thing: processes, sockets and threads that drive the protocols."""
