# Nothing here is for Python; see upkeep.pxd.
