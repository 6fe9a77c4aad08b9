# Nothing here is for Python; see sorting.pxd.
