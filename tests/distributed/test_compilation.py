"""The watchdog's and the user's view of Numba's compiler."""

from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.extending import overload

from mpi_es.compat.numba_internals import create_dispatcher
from mpi_es.distributed.compilation import COMPILATION_MESSAGE, is_compiling, report_compilation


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


def increment(value):
    return value + 1


def test_one_line_is_printed_only_if_the_cache_lacks_a_kernel(tmp_path, capsys):
    for expected_lines in ([COMPILATION_MESSAGE], []):
        kernel = create_dispatcher(increment, False, tmp_path, "increment")
        with report_compilation():
            assert (kernel(1), kernel(1.5)) == (2, 2.5)
        assert capsys.readouterr().out.splitlines() == expected_lines


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "expected_counts"), [((), [1, 0]), (("--quiet",), [0])])
def test_job_reports_its_compilation_once(program, tmp_path, flags, expected_counts):
    flags += "--objective", "objectives:sphere", "--dim", 3, "--algo", "nes", "--generations", 1
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for index, expected_count in enumerate(expected_counts):
        process = program(*flags, "--out", f"run{index}", ranks=2, env=variables)
        assert process.stdout.count(COMPILATION_MESSAGE) == expected_count
