"""Each contender runs in a process of its own."""
