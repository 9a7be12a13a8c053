# Only graded.pyx calls this module, through assignment.pxd; it exports nothing to Python.
