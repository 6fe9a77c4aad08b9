"""A PostgreSQL table, by logical replication."""
