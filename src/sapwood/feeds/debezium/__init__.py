"""Debezium change events, as JSON Lines."""
