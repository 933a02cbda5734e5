"""The short names of the built-in strategies."""

# The classes are named by strings, so that parsing a config does not import Numba.
BUILTIN_STRATEGIES = {
    "auto": "mpi_es.strategies.auto:Auto",
    "nes": "mpi_es.strategies.nes:NES",
    "ars": "mpi_es.strategies.ars:ARS",
    "pgpe": "mpi_es.strategies.pgpe:PGPE",
    "snes": "mpi_es.strategies.snes:SNES",
    "cem": "mpi_es.strategies.cem:CEM",
    "cem-full": "mpi_es.strategies.cem_full:FullCEM",
    "cmaes": "mpi_es.strategies.cmaes:CMAES",
    "sep-cmaes": "mpi_es.strategies.sep_cmaes:SepCMAES",
    "lm-maes": "mpi_es.strategies.lm_maes:LMMAES",
    "ga": "mpi_es.strategies.ga:GA",
}
