"""A built graph: its arrays, its ids, and the blocks and tiles that it is cut into."""
