import importlib
import pkgutil

from numba.core.dispatcher import Dispatcher

import mien

KERNEL_PACKAGES = ("engines", "features", "imaging", "inference", "learning", "matching", "vision")


def list_kernels():
    names = (info.name for info in pkgutil.walk_packages(mien.__path__, "mien."))
    modules = [importlib.import_module(name) for name in names if name.split(".")[1] in KERNEL_PACKAGES]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}


def test_no_kernel_with_reassociation_is_linked_with_another():
    """Otherwise replicas that load their kernels in a different order would give different distances."""
    calls = [
        (caller, callee)
        for caller in list_kernels()
        for name in caller.py_func.__code__.co_names
        if isinstance(callee := caller.py_func.__globals__.get(name), Dispatcher)
    ]
    assert len(calls) > 50
    assert [call for call in calls if any(kernel.targetoptions.get("fastmath") is True for kernel in call)] == []
