"""The two kinds of device, and the protocol that both implement."""
