"""A C function as a Python callable that runs on the CPU, OpenCL or CUDA."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import keyword
import os
import struct
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast, get_args, overload

import numpy as np

from nomp.annotations.language.checking import check_annotations
from nomp.frontend.function import read_function
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.launch import Backend
from nomp.runtime import cache, devices, settings
from nomp.runtime.python import environment
from nomp.runtime.python.arguments import ArrayParameter, Extent, dtype_of, packer
from nomp.runtime.python.base import Executor, KernelError, Operand, UnfitDevice
from nomp.runtime.python.launching import DeviceKernel, Placement, Prepared, placements
from nomp.runtime.python.store import Store

if TYPE_CHECKING:
    import loopy

    from nomp.runtime.python.loopy_function import LoopyKernel

__all__ = ["Kernel", "KernelError", "kernel"]

_REMEMBERED_LAUNCHES = 512
_NULL: Operand = (None, 0)
_LOCK = threading.RLock()  # kernels take turns, as they do in libnomp


@overload
def kernel(source: str, backend: Backend | None = None) -> Kernel: ...
@overload
def kernel(source: loopy.TranslationUnit, backend: Backend | None = None) -> LoopyKernel: ...
def kernel(source: str | loopy.TranslationUnit, backend: Backend | None = None) -> Kernel | LoopyKernel:
    """Make a kernel of the last C function in `source`, with any before it as helpers, or of a loopy kernel.

    Without a `backend`, device arrays run where they are, and NumPy arrays on `NOMP_BACKEND` or else on the
    best device present. Raises `KernelError` if the function cannot be a kernel.
    """
    if isinstance(source, str):
        return Kernel(source, backend)
    if not isinstance(source, getattr(sys.modules.get("loopy"), "TranslationUnit", ())):
        raise TypeError(f"a kernel is C text or a loopy TranslationUnit, not {type(source).__name__}")
    from nomp.runtime.python.loopy_function import LoopyKernel

    return LoopyKernel(source, backend and _checked(backend))


def _checked(backend: str) -> Backend:
    known: dict[str, Backend] = {name: name for name in get_args(Backend)}
    if backend.lower() in known:
        return known[backend.lower()]
    raise KernelError(f"unknown back end `{backend}`: expected cpu, opencl or cuda")


@functools.cache
def _best_backend() -> Backend:
    best = devices.inventory().default
    return "cpu" if best == "cuda" and not importlib.util.find_spec("pycuda") else best


@functools.cache
def _module(backend: Backend) -> Any:
    return importlib.import_module(f"nomp.runtime.python.{backend}")


class Kernel:
    """Call it with the C function's arguments, by position or by name."""

    def __init__(self, source: str | ir.Kernel, backend: Backend | None = None) -> None:
        cache.provide_user_caches()
        self._skipped_best = False
        self._backend = backend and _checked(backend)
        self._asked = os.environ.get("NOMP_BACKEND")
        try:
            self._kernel = read_function(source) if isinstance(source, str) else source
        except NompError as error:
            raise KernelError(render(error.diagnostic)) from None
        self._settings = settings.current(annotated=bool(self._kernel.annotations))
        self._store = Store(self._kernel)
        frozen = environment.number("NOMP_CACHE_FROZEN", 0)
        for found in () if frozen or self._kernel is source else check_annotations(self._kernel):
            if found.severity == "error":
                raise KernelError(render(found))
        self._signature = self._store.signature()
        params = list(enumerate(zip(self._kernel.params, self._signature.parameters, strict=True)))
        self._names = [each.label for each in self._signature.parameters]
        self._scalars = [(k, packer(param)) for k, (param, _) in params if param.residence == "value"]
        self._deciding = [
            k for k, (_, each) in params if each.residence == "value" and (each.integer or each.jit)
        ]
        self._arrays = [
            (k, ArrayParameter(param, written=each.written))
            for k, (param, each) in params
            if param.residence != "value"
        ]
        self._programs: dict[Executor, DeviceKernel] = {}
        self._launches: dict[tuple[Any, ...], tuple[Prepared, Sequence[Placement | None]]] = {}
        self._latest: Prepared | None = None
        self.name = self._kernel.name
        spelt = (name + "_" * keyword.iskeyword(name) for name in self._names)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in spelt])

    def __repr__(self) -> str:
        return f"<nomp kernel {self.name}{self.__signature__}>"

    @property
    def source(self) -> str:
        """The generated code of the latest call, or before any, of a call with large separate arrays."""
        if self._latest:
            return self._latest.source
        from nomp.codegen import pipeline, preview

        launch = preview.imagined_launch(self._kernel, self._default_backend(), {}, self._settings)
        try:
            return pipeline.compile_variant(self._kernel, launch).variant.source
        except NompError as error:
            raise KernelError(render(error.diagnostic)) from None

    @property
    def loopy(self) -> loopy.TranslationUnit:
        """The loop nest as a `transform` script receives it."""
        from nomp.annotations.loopy.export import to_loopy
        from nomp.kernels.passes.normalise import normalise

        return to_loopy(normalise(self._kernel), self._default_backend())

    def __call__(self, *arguments: Any, **named: Any) -> None:
        if named or len(arguments) != len(self._names):
            arguments = self.__signature__.bind(*arguments, **named).args
        operands: list[Any] = [None] * len(arguments)
        try:
            for k, pack in self._scalars:
                operands[k] = pack(arguments[k])
        except (struct.error, TypeError, ValueError, OverflowError):
            raise self._misfit(k, arguments[k]) from None
        extents: list[Extent] = []
        on_device: list[Any] = []
        home = ""
        for k, parameter in self._arrays:
            extent, handle = parameter.locate(arguments[k])
            extents.append(extent)
            if handle is not None:
                if extent[0] != (home or self._backend or extent[0]):
                    problem = f"is on {extent[0]}, but the kernel runs on {home or self._backend}"
                    raise TypeError(f"argument `{parameter.name}` {problem}")
                home = extent[0]
                on_device.append(handle)
                operands[k] = (handle.base_data if home == "opencl" else None, extent[2])
            else:
                operands[k] = (None, extent[2]) if extent[3] else _NULL
        with _LOCK:
            executor = self._executor(home, on_device, extents)
            executor.begin(on_device)
            try:
                key = (executor, *[operands[k] for k in self._deciding], *extents)
                prepared, places = self._launches.get(key) or self._prepare(key, executor, operands, extents)
                self._latest = prepared
                if places:
                    self._run_with_copies(executor, prepared, places, arguments, operands)
                else:
                    prepared.run(operands)
                return
            except UnfitDevice as error:
                if home or self._backend or self._asked or executor.device.backend == "cpu":
                    raise
                message = f"skipping the {executor.device.backend} back end, and running on cpu: {error}"
                warnings.warn(message, stacklevel=2)
                self._skipped_best = True
            finally:
                executor.end(on_device)
        self(*arguments)

    def _misfit(self, position: int, value: Any) -> Exception:
        wanted = dtype_of(self._kernel.params[position].var.element)
        if (
            hasattr(value, "__index__" if wanted.kind in "iu" else "__float__")
            and getattr(value, "ndim", 0) == 0
        ):
            return ValueError(f"argument `{self._names[position]}` does not fit in {wanted}: {value!r}")
        return TypeError(
            f"argument `{self._names[position]}` must be one {wanted}, not {type(value).__name__}"
        )

    def _default_backend(self) -> Backend:
        if self._skipped_best:
            return "cpu"
        return self._backend or (_checked(self._asked) if self._asked else _best_backend())

    def _executor(self, home: str, on_device: Sequence[Any], extents: Sequence[Extent]) -> Executor:
        if home == "cuda":
            return cast(
                "Executor", _module("cuda").executor([each[2] for each in extents if each[0] == "cuda"])
            )
        if not home:
            return cast("Executor", _module(self._default_backend()).executor())
        for array in on_device:
            if array.queue is not None:
                return cast("Executor", _module("opencl").executor_on(array.queue))
        raise ValueError("one of the pyopencl arrays needs a queue")

    def _prepare(
        self, key: tuple[Any, ...], executor: Executor, operands: list[Any], extents: Sequence[Extent]
    ) -> tuple[Prepared, Sequence[Placement | None]]:
        """The placements come back only if some array must be copied."""
        if len(self._launches) > _REMEMBERED_LAUNCHES:
            self._launches.clear()
        places = placements(extents)
        alike = (*key[: len(key) - len(extents)], places)
        if alike not in self._launches:
            if executor not in self._programs:
                self._programs[executor] = DeviceKernel(
                    self._kernel, self._signature, self._store, self._settings, executor
                )
            arrays = {k: place for (k, _), place in zip(self._arrays, places, strict=True)}
            prepared = self._programs[executor].prepare({k: operands[k] for k in self._deciding}, arrays)
            copies = executor.device.backend != "cpu" and any(place and place.on_host for place in places)
            self._launches[alike] = prepared, places if copies else ()
        self._launches[key] = self._launches[alike]
        return self._launches[key]

    def _run_with_copies(
        self,
        executor: Executor,
        prepared: Prepared,
        places: Sequence[Placement | None],
        arguments: Sequence[Any],
        operands: list[Any],
    ) -> None:
        """Arrays that overlap on the host share one buffer, and so overlap on the device too."""
        buffers: dict[int, Any] = {}
        outputs = []
        for (k, parameter), place in zip(self._arrays, places, strict=True):
            if place and place.on_host:
                if place.cluster not in buffers:
                    buffers[place.cluster] = executor.allocate(place.cluster_size)
                operands[k] = buffers[place.cluster], place.offset
                host = np.asarray(arguments[k]).reshape(-1).view(np.uint8).data
                executor.write(buffers[place.cluster], place.offset, host)
                outputs += [(host, buffers[place.cluster], place.offset)] * parameter.written
        prepared.run(operands)
        for output in outputs:
            executor.read(*output)
