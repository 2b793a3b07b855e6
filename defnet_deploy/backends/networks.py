"""A vessel network, and the anatomy networks beside it, each on its backend."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.backends.answers import answer
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.predictor import CLOSED, Predictor
from defnet_deploy.backends.protocol import describe
from defnet_deploy.backends.selection import Choice, choose_backend
from defnet_deploy.errors import BackendFault, DefnetError
from defnet_deploy.forks import watch_forks
from defnet_deploy.model.folder import Model, check_weights
from defnet_deploy.model.kinds import VESSELS, Kind
from defnet_deploy.model.precisions import FP32

logger = logging.getLogger(__name__)

_MAX_WAITING_ON_GPU = 16


class Networks:
    """Those for anatomy open on first use, so that plain segmentation pays nothing for them."""

    def __init__(self, models: Mapping[Kind, Model], options: Options) -> None:
        self._models = models
        self.choice = choose_backend(models[VESSELS], options)
        self.choices: dict[Kind, Choice] = {VESSELS: self.choice}
        """The backend of each network that is open."""
        backend = self.choice.backend
        self.options = replace(options, backend=backend.name, precision=backend.precision.name)
        # Tiles, an engine and INT8 are the vessel model's own.
        precision = FP32.name if options.precision == FP32.name else None
        self._for_anatomy = Options(backend=options.backend, precision=precision, threads=options.threads)
        self._predictors = {VESSELS: Predictor(backend, self.options)}
        self._is_closed = False
        self.after_fork()
        watch_forks(self)

    def workers(self, cores: int) -> int:
        """How many photos keep it busy. Threads that wait for a GPU use no core."""
        backend = self.choice.backend
        return cores + min(backend.lanes * backend.batch_limit, _MAX_WAITING_ON_GPU)

    def open(self, kind: Kind) -> Predictor:
        with self._lock:
            if self._is_closed:
                raise DefnetError(CLOSED)
            if kind not in self._predictors:
                self.choices[kind] = choose_backend(check_weights(self._models[kind]), self._for_anatomy)
                backend = self.choices[kind].backend
                logger.info("The %s model runs %s", kind.name, describe(backend))
                self._predictors[kind] = Predictor(backend, self._for_anatomy)
            return self._predictors[kind]

    def infer(self, kind: Kind, pixels: Pixels, inside: Mask) -> Pixels:
        """That kind of network's levels for its inputs, which are 0 outside the mask."""
        return answer(partial(self.levels, kind), pixels, inside, flips=self.options.flips)

    def levels(self, kind: Kind, whole: Pixels) -> Pixels:
        """The part of `infer` that needs the backend: its answer to a padded canvas."""
        predictor = self.open(kind)
        try:
            return predictor.levels(whole)
        except (DefnetError, MemoryError):
            raise
        except Exception as error:  # No photo can cause one, so it must not pass for a bad photo.
            raise BackendFault(f"the {predictor.backend.name} backend failed: {error!a}") from error

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for predictor in self._predictors.values():
            predictor.close()

    def after_fork(self) -> None:
        self._lock = threading.RLock()
