"""What a process needs of its host: cores, threads, scratch memory and files."""
