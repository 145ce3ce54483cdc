"""What the rules that look into a deployment's template share. Nothing here does I/O."""
