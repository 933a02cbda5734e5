"""Calls from compiled code into MuJoCo's C library that survive a fatal error.

MuJoCo's error handler must not return, and the default one exits the process. Like MuJoCo's Python
bindings, each call installs a thread-local handler that saves the message and calls `longjmp`.
Numba cannot express `setjmp`, so both sides are generated as LLVM IR.
"""

import ctypes
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from mpi_es.compat.mujoco_library import get_library_path

_ERROR_LEVEL, _SUBJECT_OFFSET, _SUBJECT_SIZE = 3, 8, 1024  # from mjLogMessage
_JUMP_BUFFER_WORDS = 128  # exceeds sizeof(jmp_buf) on every platform that MuJoCo supports
_VOID, _BYTE, _INT, _WORD = ir.VoidType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
_POINTER = _BYTE.as_pointer()

_error_message = ctypes.create_string_buffer(_SUBJECT_SIZE)
_jump_buffer_key = ctypes.c_uint64()  # a pthread_key_t
ctypes.CDLL(None).pthread_key_create(ctypes.byref(_jump_buffer_key), None)

# Symbols that are resolved by name keep the compiled code cacheable; ctypes pointers would not.
llvm.load_library_permanently(get_library_path())
llvm.add_symbol("mpi_es_error_message", ctypes.addressof(_error_message))
llvm.add_symbol("mpi_es_jump_buffer_key", ctypes.addressof(_jump_buffer_key))


def get_last_error_message() -> str:
    return _error_message.value.decode(errors="replace")


def bind_function(name: str) -> Any:
    """Return a compiled-only wrapper `(model_address, data_address, index) -> succeeded`.

    A function that takes only the model and the data ignores `index`.
    """

    def generate_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.call(_define_guarded_call(builder.module, name), arguments)

    @intrinsic
    def call_function(context: Any, model: Any, data: Any, index: Any) -> Any:
        return types.boolean(types.int64, types.int64, types.int32), generate_call

    return call_function


def _define_guarded_call(module: ir.Module, name: str) -> ir.Function:
    signature = ir.FunctionType(ir.IntType(1), [_WORD, _WORD, _INT])
    function, builder = _define_function(module, f"guarded_{name}", signature)
    jump_buffer = builder.bitcast(builder.alloca(_WORD, _JUMP_BUFFER_WORDS), _POINTER)
    _emit_call(builder, _INT, "pthread_setspecific", _load_key(builder), jump_buffer)
    handler = builder.bitcast(_define_handler(module), _POINTER)
    previous_handler = _emit_call(builder, _POINTER, "_mjPRIVATE_setTlsLogHandler", handler)
    jump_status = _emit_call(builder, _INT, "_setjmp", jump_buffer)
    jump_status.callee.attributes.add("returns_twice")
    succeeded = builder.icmp_signed("==", jump_status, _INT(0))
    with builder.if_then(succeeded):
        _emit_call(builder, _VOID, name, *function.args)
    _emit_call(builder, _POINTER, "_mjPRIVATE_setTlsLogHandler", previous_handler)
    builder.ret(succeeded)
    return function


def _define_handler(module: ir.Module) -> ir.Function:
    """Define the log handler. It drops warnings, which `mjData.warning` already counts."""
    function, builder = _define_function(module, "log_handler", ir.FunctionType(_VOID, [_POINTER]))
    (message,) = function.args
    level = builder.load(builder.bitcast(message, _INT.as_pointer()))
    with builder.if_then(builder.icmp_signed("==", level, _INT(_ERROR_LEVEL))):
        target = _declare_variable(module, _BYTE, "mpi_es_error_message")
        subject = builder.gep(message, [_WORD(_SUBJECT_OFFSET)])
        _emit_call(builder, _POINTER, "strncpy", target, subject, _WORD(_SUBJECT_SIZE - 1))
        jump_buffer = _emit_call(builder, _POINTER, "pthread_getspecific", _load_key(builder))
        _emit_call(builder, _VOID, "_longjmp", jump_buffer, _INT(1))
    builder.ret_void()
    return function


def _define_function(module: ir.Module, name: str, signature: Any) -> tuple[Any, ir.IRBuilder]:
    function = ir.Function(module, signature, module.get_unique_name(name))
    function.linkage = "internal"
    function.attributes.add("noinline")
    return function, ir.IRBuilder(function.append_basic_block())


def _declare_variable(module: ir.Module, value_type: Any, name: str) -> Any:
    return module.globals.get(name) or ir.GlobalVariable(module, value_type, name)


def _load_key(builder: ir.IRBuilder) -> Any:
    return builder.load(_declare_variable(builder.module, _WORD, "mpi_es_jump_buffer_key"))


def _emit_call(builder: ir.IRBuilder, return_type: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, signature, name), arguments)
