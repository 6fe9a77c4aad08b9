"""Change events and PostgreSQL tables, applied to a dynamic model."""
