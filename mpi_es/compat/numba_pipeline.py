"""A Numba pipeline that optimizes a kernel once, together with all of its callees.

Numba's own pipeline optimizes each callee and emits its machine code, and repeats both for every
caller that inlines it. Only the kernel's machine code ever runs.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

KERNEL_COMPILATION_EVENT = "mpi_es:compile_kernel"  # not triggered by loading cached code
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Shrink the IR before it is inlined. Only the kernel gets the full optimization."""
        module.data_layout = self._codegen._data_layout
        builder = self._codegen._pass_builder()
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.add_instruction_combine_pass()
                passes.run(function, builder)


class _CalleeLibrary(_KernelLibrary):
    """Holds IR for callers to link, and no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Emit only the function environments' globals, in which Numba stores pointers."""
        names = [variable.name for variable in self._final_module.global_variables]
        definitions = [
            f'@"{name}" = common global ptr null'
            for name in names
            if name.startswith(_ENVIRONMENT_PREFIX)
        ]
        self._codegen._add_module(llvm.parse_assembly("\n".join(definitions)))
        self._finalize_dynamic_globals()
        self._finalized = True

    def serialize_using_object_code(self) -> Any:
        """Serialize the bitcode instead, for an overload that has `cache=True`."""
        return self.serialize_using_bitcode()


class _CalleeCompiler(Compiler):
    library_class: type[_KernelLibrary] = _CalleeLibrary

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeListener(event.Listener):
    """Selects `_CalleeCompiler` for functions that only compiled code can call."""

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        options, compiler = dispatcher.targetoptions, dispatcher._compiler
        is_callee = options.get("no_cpython_wrapper") and options.get("no_cfunc_wrapper")
        if is_callee and compiler.pipeline_class is Compiler:
            compiler.pipeline_class = _CalleeCompiler

    def on_end(self, compilation: event.Event) -> None:
        pass


class KernelCompiler(_CalleeCompiler):
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        was_gc_enabled = gc.isenabled()
        gc.disable()  # compilation allocates many objects, and collections find few to free
        try:
            with (
                event.trigger_event(KERNEL_COMPILATION_EVENT),
                event.install_listener("numba:compile", _CalleeListener()),
            ):
                return super().compile_extra(function)
        finally:
            if was_gc_enabled:
                gc.enable()
