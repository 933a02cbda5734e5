# Every job script reads this file. A job also inherits the environment of `sbatch`.

# SITE: load the MPI library and the Python that mpi_es is installed in.
# module load openmpi
# source "$HOME/mpi_es/.venv/bin/activate"

# SITE: pmi2 starts MPICH and its relatives, pmix starts Open MPI. See `srun --mpi=list`.
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
