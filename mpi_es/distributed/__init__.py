"""The only package that imports mpi4py: communicator, executor and stop signals."""
