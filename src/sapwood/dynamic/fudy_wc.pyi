# Nothing here is for Python; see fudy_wc.pxd.
