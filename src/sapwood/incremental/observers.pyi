# Only Cython can call this module; see observers.pxd.
