"""Writers of whole graphs, to files and to other libraries' objects."""
