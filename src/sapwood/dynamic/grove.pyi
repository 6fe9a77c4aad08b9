# Nothing here is for Python; see grove.pxd.
