"""How the workers of one epoch send each other what they have computed."""
