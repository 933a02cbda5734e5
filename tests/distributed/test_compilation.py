"""The watchdog's view of Numba's compiler."""

from concurrent.futures import ThreadPoolExecutor

import numba
from numba.extending import overload

from mpi_es.distributed.compilation import is_compiling


def test_another_thread_sees_a_compilation_only_while_it_lasts():
    observed = []

    def get_constant():
        raise NotImplementedError

    @overload(get_constant)
    def create_implementation():
        with ThreadPoolExecutor(1) as pool:
            observed.append(pool.submit(is_compiling).result())
        return lambda: 1

    assert not is_compiling()
    assert numba.njit(lambda: get_constant())() == 1
    assert observed and all(observed) and not is_compiling()
