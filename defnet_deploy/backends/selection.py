"""Opens a backend by name, or the fastest one that works."""

import logging
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.probe import check_probe
from defnet_deploy.backends.protocol import Backend, describe
from defnet_deploy.backends.runtimes import AUTO, CPU, RUNTIMES, TENSORRT
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.extras import require_extra
from defnet_deploy.hardware import has_gpu
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import PRECISIONS

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    backend: Backend
    passed_over: dict[str, str]
    """Why `auto` left each faster backend, on a machine that has a GPU."""


def create_backend(model: Model, options: Options) -> Backend:
    """The named backend, without the probe; for callers that compare it with PyTorch themselves."""
    runtime = RUNTIMES[options.backend]
    if options.precision and PRECISIONS[options.precision] not in runtime.precisions:
        raise BackendError(f"it runs in {' and '.join(map(str, runtime.precisions))} only")
    if runtime.extra:
        require_extra(runtime.extra, "it", BackendError)
    backend: Backend = resolve_name(f"{__package__}.{runtime.opener}")(model, options)
    return backend


def open_backend(model: Model, options: Options) -> Backend:
    backend = create_backend(model, options)
    try:
        check_probe(model, backend)
    except BaseException:
        backend.close()
        raise
    logger.debug("Opened %s", describe(backend))
    return backend


def choose_backend(model: Model, options: Options) -> Choice:
    name = TENSORRT.name if options.engine else options.backend
    passed_over = {}
    candidates = [runtime.name for runtime in RUNTIMES.values() if runtime.device != "cpu"]
    for candidate in candidates if name == AUTO and has_gpu() else ():
        try:
            backend = open_backend(model, replace(options, backend=candidate))
        except DefnetError as error:
            passed_over[candidate] = str(error)
        else:
            if backend.on_gpu:
                return Choice(backend, passed_over)
            from defnet_deploy.backends.pytorch_device import why_gpu_is_unused

            passed_over[candidate] = why_gpu_is_unused()
            backend.close()
        logger.info("Not using %s: %s", candidate, passed_over[candidate])

    name = CPU.name if name == AUTO else name
    try:
        return Choice(open_backend(model, replace(options, backend=name)), passed_over)
    except BackendError as error:
        raise BackendError(f"the {name} backend cannot run: {error}") from None
