# Only Cython can call this module; see learning.pxd.
