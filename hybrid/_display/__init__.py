"""Pictures, notebook output and progress bars."""
