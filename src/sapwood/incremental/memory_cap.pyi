# Only Cython can call this module; see memory_cap.pxd.
