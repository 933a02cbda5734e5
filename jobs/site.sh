# Every job script reads this file. A job also inherits the environment of `sbatch`.

# SITE: load the MPI library and the Python that mpi_es is installed in.
# module load openmpi
# source "$HOME/mpi_es/.venv/bin/activate"

# SITE: if your site's MpiDefault does not start your MPI, choose a plugin from `srun --mpi=list`:
# pmi2 for MPICH and its relatives, pmix for Open MPI.
# export SLURM_MPI_TYPE=pmi2
# Intel MPI needs pmi2, and also the path of SLURM's PMI library.
# export I_MPI_PMI_LIBRARY=/usr/lib64/libpmi2.so
