"""A GPU's energy counter, through NVML."""

from __future__ import annotations

import ctypes
import os


class NoCounter(Exception):
    pass


class EnergyCounter:
    def __init__(self, device_name: str) -> None:
        try:
            self._nvml = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            raise NoCounter("NVML (libnvidia-ml.so.1) is not installed") from None
        self._handle = ctypes.c_void_p()
        self._call("nvmlInit_v2")
        self._call(
            "nvmlDeviceGetHandleByIndex_v2",
            int(os.environ.get("NOMP_DEVICE") or 0),
            ctypes.byref(self._handle),
        )
        name = ctypes.create_string_buffer(96)
        self._call("nvmlDeviceGetName", self._handle, name, len(name))
        if name.value.decode(errors="replace") != device_name:
            raise NoCounter(f"NVML does not measure `{device_name}`")
        self.joules()

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._nvml, function)(*arguments):
            raise NoCounter(f"{function} failed with status {status}")

    def joules(self) -> float:
        millijoules = ctypes.c_ulonglong()
        self._call("nvmlDeviceGetTotalEnergyConsumption", self._handle, ctypes.byref(millijoules))
        return millijoules.value / 1000
