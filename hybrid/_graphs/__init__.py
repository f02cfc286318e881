"""`gimv.Graph`: reading one, deriving others from it, and getting its edges back."""
