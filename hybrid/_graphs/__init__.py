"""`gimv.Graph`: reading one, and deriving others from it."""
