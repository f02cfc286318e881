"""The tools that are timed, gimv among them, and what each must offer."""
