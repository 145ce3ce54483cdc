"""Makes the catalog of Azure's types. `make catalog` runs it."""
