import sys

from mpi_es.cli.main import main

sys.exit(main())
