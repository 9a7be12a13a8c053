# Only graded.pyx calls this module, through bands.pxd; it exports nothing to Python.
