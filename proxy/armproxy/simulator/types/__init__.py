"""Makes any type look as it does in Azure, from data. `--simulate` turns this on."""
