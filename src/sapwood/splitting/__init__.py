"""Finding splits: gains, the sorted scan, and the builder that can pause anywhere."""
