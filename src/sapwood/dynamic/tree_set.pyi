SHARES: tuple[float, float, float, float]
