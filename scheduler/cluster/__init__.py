"""The workers that a client may use, in its own process or on a distributed cluster."""
