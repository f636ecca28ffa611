"""Fails unless TensorFlow can load each CUDA library. It needs neither a GPU nor a driver.

TensorFlow tries them only once it has found a GPU. If one is missing, it logs a warning and
trains on the CPU. Its loader has no Python interface, so this calls the C++ functions.
"""

import ctypes
import sys
from pathlib import Path

import tensorflow as tf

# Each has a function tsl::internal::DsoLoader::Get<Name>DsoHandle().
LOADED_BY_TENSORFLOW = (
    "CudaRuntime",
    "Cublas",
    "CublasLt",
    "Cudnn",
    "Cufft",
    "Cupti",
    "Cusolver",
    "Cusparse",
    "Nccl",
)
# The other wheels' libraries, which those above ask for by name.
LOADED_BY_NAME = ("libcurand.so.10", "libnvJitLink.so.12", "libnvrtc.so.12")

STATUS_OK = 1


class StatusOrHandle(ctypes.Structure):
    """An absl::StatusOr<void*>."""

    _fields_ = (("status", ctypes.c_size_t), ("handle", ctypes.c_void_p))


def tensorflow_loads(name: str) -> bool:
    framework = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
    function = f"Get{name}DsoHandle"
    result = StatusOrHandle()
    # C++ returns such an object through a hidden first argument.
    framework[f"_ZN3tsl8internal9DsoLoader{len(function)}{function}Ev"](ctypes.byref(result))
    return result.status == STATUS_OK


def system_loads(file: str) -> bool:
    try:
        ctypes.CDLL(file)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    missing = [name for name in LOADED_BY_TENSORFLOW if not tensorflow_loads(name)]
    missing += [file for file in LOADED_BY_NAME if not system_loads(file)]
    if missing:
        sys.exit(
            f"These CUDA libraries do not load: {', '.join(missing)}. "
            "Check that locks/cuda.txt has their wheels, and that `ldconfig -p` lists them."
        )
    print(f"All {len(LOADED_BY_TENSORFLOW) + len(LOADED_BY_NAME)} CUDA libraries load.")
