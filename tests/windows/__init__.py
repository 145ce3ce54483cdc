"""Code that differs by platform. scripts/check-windows.sh runs these under Wine too."""
