# Nothing here is for Python; see builder.pxd.
