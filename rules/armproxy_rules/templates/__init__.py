"""What the rules that look into a deployment's template share."""
