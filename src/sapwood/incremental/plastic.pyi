# Only Cython can call this module; see plastic.pxd.
