"""The samplers and the adapters beside DGL, pyg-lib and torch-cluster. `make bench-samplers` runs every suite."""
