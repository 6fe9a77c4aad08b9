# Nothing here is for Python; see fudy_adt.pxd.
