# Nothing here is for Python; see store.pxd.
