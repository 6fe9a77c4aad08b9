# Only Cython can call this module; see nodes.pxd.
