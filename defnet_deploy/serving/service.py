"""The model, its workers and its health."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus

import msgspec

from defnet_deploy.analysis.scale import PixelSize
from defnet_deploy.errors import DefnetError, NoWorker, PhotoError, WorkerLost
from defnet_deploy.execution.threads import Threads
from defnet_deploy.model.folder import SAMPLE_PHOTO
from defnet_deploy.results.runs import Run
from defnet_deploy.serving.admission import Refusal
from defnet_deploy.serving.answers import Answer, answer

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, threads: Threads, run: Run) -> None:
        self.run, self.workers, self.segmenter = run, threads.workers, threads.segmenter
        self.fault = ""
        """Once the backend has failed, it is not trusted again."""
        self._threads, self._pool = threads, ThreadPoolExecutor(threads.workers)
        threads.execute(
            partial(answer, SAMPLE_PHOTO.read_bytes(), msgspec.structs.replace(run, measure=True), None), is_long=False
        )

    async def answer(self, content: bytes, run: Run, pixel_size: PixelSize | None) -> Answer:
        """Raises `PhotoError` for a bad photo, `Refusal` for a lost worker, and else `DefnetError`."""
        if self.fault:
            raise DefnetError(self.fault)
        job = partial(answer, content, run, pixel_size)
        try:
            return await asyncio.wrap_future(self._pool.submit(self._threads.execute, job, is_long=True))
        except WorkerLost as error:
            raise Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, f"worker lost: {error.detail}") from None
        except NoWorker as error:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"busy: {error}") from None
        except PhotoError:
            raise
        except DefnetError as error:
            self.fault = str(error)
            logger.error("The backend has failed, so the service must be restarted: %s", error)
            raise
