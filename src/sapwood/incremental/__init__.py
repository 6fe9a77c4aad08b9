"""Trees that learn from a stream without keeping its rows: HT, EFDT, EFHAT and PLASTIC."""
