# Nothing here is for Python; see weighing.pxd.
