"""Methods of other libraries. They do not import mpi_es, which would add to their time."""
