# Only Cython can call this module; see state.pxd.
