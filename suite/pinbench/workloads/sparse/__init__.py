"""Products of sparse matrices: generated ones, and the rows of LIBSVM files."""
