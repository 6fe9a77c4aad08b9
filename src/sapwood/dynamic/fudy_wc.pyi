# Nothing here is for Python; see fudy_wc.pxd.

SHARES: tuple[float, float, float, float]
