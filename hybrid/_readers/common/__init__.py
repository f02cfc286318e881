"""What all readers share: the request, the result, and turning columns into ids and weights."""
