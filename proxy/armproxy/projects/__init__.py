"""What `run` learns from the tools that its command starts: their addresses and their plans."""
