"""Writers of whole graphs."""
