"""Optional dependencies, and how to get them."""

from importlib.util import find_spec

from defnet_deploy.errors import DefnetError

_MODULES = {
    "train": ("torch", "safetensors", "onnx", "onnxscript"),
    "torch": ("torch", "safetensors"),
    "ray": ("ray",),
    "serve": ("fastapi", "prometheus_client", "uvicorn"),
}


def install_hint(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in a clone of defnet'


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, purpose: str, error: type[DefnetError] = DefnetError) -> None:
    if missing := [module for module in _MODULES[extra] if not find_spec(module)]:
        raise error(f"{purpose} needs {', '.join(missing)}; {install_hint(extra)}")
