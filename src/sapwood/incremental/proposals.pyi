# Only Cython can call this module; see proposals.pxd.
