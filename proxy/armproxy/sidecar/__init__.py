"""What a proxy needs to serve for months: reloads, a lasting CA, its status and its metrics."""
