"""A reader for all three formats of `torch.save` that executes no code from the file.

PyTorch's `weights_only` reader handles the zip format. torchreid's model zoo and most of its ImageNet weights use the
legacy format, a sequence of pickles followed by the bytes of the storages, or the tar format from before 2018.
"""

import pickle
import struct
import tarfile
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..core.patching import patch_attribute

_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
    "BFloat16": torch.bfloat16,
}
# torchreid's checkpoints hold rank-1 as a NumPy scalar, under the module name of NumPy 1 or NumPy 2.
_SCALAR_CONSTRUCTOR_NAMES = ["numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar"]
_NUMPY_SAFE_GLOBALS: list[Any] = [
    *((np.float64().__reduce__()[0], name) for name in _SCALAR_CONSTRUCTOR_NAMES),
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
]


def load_pickle(path: str | Path) -> Any:
    """Return the content of a `torch.save` file: containers, plain values and CPU tensors.

    Raises:
        pickle.UnpicklingError: The file holds any other object, or modifies a class or function. A damaged file can
            also raise other exceptions.
    """
    file_size = Path(path).stat().st_size
    with open(path, "rb") as file:
        header = file.peek(2)
        if header.startswith(pickle.PROTO):
            return _load_legacy_format(file, file_size)
        if not header.startswith(b"PK"):
            return _load_tar_format(file, file_size)
        with torch.serialization.safe_globals(_NUMPY_SAFE_GLOBALS):
            return torch.serialization.load(file, map_location="cpu", weights_only=True)


def patch_torch_load() -> AbstractContextManager[None]:
    """Return a context in which `torch.load` is `load_pickle`. torchreid and torchvision have no option for this."""
    return patch_attribute(torch, "load", lambda path, *_, **__: load_pickle(path))


def _load_legacy_format(file: IO[bytes], file_size: int) -> Any:
    storages = _StorageTable(file_size)

    def resolve_storage(persistent_id: tuple) -> Tensor:
        _, dtype, key, _, element_count, view = persistent_id
        storage = storages[key] if key in storages else storages.allocate(key, dtype, element_count)
        return storage.narrow(0, *view[1:]) if view else storage

    magic_number, _protocol_version, _system_info = (_read_pickle(file) for _ in range(3))
    if magic_number != _LEGACY_MAGIC_NUMBER:
        raise pickle.UnpicklingError("the file lacks the magic number of torch.save")
    content = _read_pickle(file, resolve_storage)
    storage_keys = _read_pickle(file)
    if sorted(storage_keys) != sorted(storages):
        raise pickle.UnpicklingError("the stored storages differ from those that the tensors refer to")
    for key in storage_keys:
        _read_integers(file, 1)  # The element count, which the persistent id gave already.
        _read_into_storage(file, storages[key])
    return content


def _load_tar_format(file: IO[bytes], file_size: int) -> Any:
    storages = _StorageTable(file_size)
    tensors = {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        storage_file, tensor_file, content_file = map(archive.extractfile, ("storages", "tensors", "pickle"))
        if not (storage_file and tensor_file and content_file):
            raise pickle.UnpicklingError("the archive lacks the members of torch.save")
        for _ in range(_read_pickle(storage_file)):
            key, _device, dtype = _read_pickle(storage_file)
            (element_count,) = _read_integers(storage_file, 1)
            _read_into_storage(storage_file, storages.allocate(key, dtype, element_count))
        for view_key, storage_key, offset, element_count in _read_pickle(storage_file):
            storages[view_key] = storages[storage_key].narrow(0, offset, element_count)
        for _ in range(_read_pickle(tensor_file)):
            key, storage_key, _dtype = _read_pickle(tensor_file)
            axis_count, _padding = struct.unpack("<ii", tensor_file.read(8))
            size = _read_integers(tensor_file, axis_count)
            stride = _read_integers(tensor_file, axis_count)
            (offset,) = _read_integers(tensor_file, 1)
            tensors[key] = _rebuild_tensor(storages[storage_key], offset, size, stride)
        return _read_pickle(content_file, lambda key: tensors[int(key)])


class _StorageTable(dict[Any, Tensor]):
    """One-dimensional tensors by key. Their total size is limited to the size of the file."""

    def __init__(self, file_size: int) -> None:
        self._remaining_bytes = file_size

    def allocate(self, key: Any, dtype: torch.dtype, element_count: int) -> Tensor:
        self._remaining_bytes -= element_count * dtype.itemsize
        if self._remaining_bytes < 0:
            raise pickle.UnpicklingError("the file is shorter than its tensors")
        self[key] = torch.zeros(element_count, dtype=dtype)
        return self[key]


def _read_into_storage(file: Any, storage: Tensor) -> None:
    if storage.numel() and file.readinto(storage.view(torch.uint8).numpy()) < storage.nbytes:
        raise pickle.UnpicklingError("the file is shorter than its tensors")


def _read_integers(file: IO[bytes], count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}q", file.read(8 * count))


def _rebuild_tensor(storage: Tensor, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: object) -> Tensor:
    return storage.as_strided(size, stride, storage.storage_offset() + offset)


class _DtypeProxy:
    """Replaces `numpy.dtype`, whose pickled state could turn it into a type that holds pointers."""

    def __init__(self, type_code: str, *_: object) -> None:
        self.type_code = type_code

    def __setstate__(self, _: object) -> None: ...


def _rebuild_scalar(dtype: _DtypeProxy, data: str | bytes) -> np.generic:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, f"<{dtype.type_code}")[0]


_ALLOWED_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,  # The milestones of a scheduler.
    "torch.Size": torch.Size,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # Python 3 pickles bytes this way in protocol 2.
    "numpy.dtype": _DtypeProxy,
    **dict.fromkeys(_SCALAR_CONSTRUCTOR_NAMES, _rebuild_scalar),
    "torch.nn.parameter.Parameter": torch.nn.Parameter,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor": _rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    **{
        f"{module}.{type_name}{suffix}": dtype
        for module in ("torch", "torch.cuda")
        for type_name, dtype in _DTYPES.items()
        for suffix in ("Storage", "Tensor")
    },
}
_TYPES_WITH_STATE = (OrderedDict, torch.nn.Parameter, _DtypeProxy)


class _RestrictedUnpickler(pickle._Unpickler):
    """Resolves only `_ALLOWED_GLOBALS`, and sets state only on instances of `_TYPES_WITH_STATE`.

    It extends the Python implementation, because the C implementation cannot intercept the BUILD opcode. BUILD sets
    attributes on any object, including an allowed class or function, which the rest of the process shares.
    """

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"the global {module}.{name} is not allowed")
        return _ALLOWED_GLOBALS[f"{module}.{name}"]

    def load_build(self: Any) -> None:
        target, _state = self.stack[-2:]
        if type(target) not in _TYPES_WITH_STATE:
            raise pickle.UnpicklingError(f"setting attributes on an object of type {type(target)} is not allowed")
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)

    dispatch: ClassVar = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}


def _read_pickle(file: IO[bytes], resolve_persistent_id: Callable[[Any], Tensor] | None = None) -> Any:
    """Read the next pickle of `file`."""
    unpickler = _RestrictedUnpickler(file, encoding="latin1")  # The encoding is for files of Python 2.
    if resolve_persistent_id:
        unpickler.persistent_load = resolve_persistent_id  # type: ignore[method-assign, assignment]
    return unpickler.load()
