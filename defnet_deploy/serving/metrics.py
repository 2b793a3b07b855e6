"""What /metrics tells. Every label comes from a short list of ours, and none from a photo or a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from defnet_deploy import __version__
from defnet_deploy.serving.admission import Admission
from defnet_deploy.serving.answers import GRADES, Answer
from defnet_deploy.serving.service import Service
from defnet_deploy.text import printable


class Metrics:
    def __init__(self, service: Service, admission: Admission) -> None:
        self._registry = registry = CollectorRegistry()
        self.answers = Counter("defnet_requests", "Answers, by status code.", ["code"], registry=registry)
        self.failed_photos = Counter("defnet_failed_photos", "Bad photos, by cause.", ["cause"], registry=registry)
        self._seconds = Histogram(
            "defnet_request_seconds", "Of photos that were segmented, upload included.", registry=registry
        )
        self._grades = {
            column: Counter(f"defnet_{column}", f"Photos, by their `{column}`.", ["grade", "reason"], registry=registry)
            for column in GRADES
        }
        Gauge("defnet_requests_in_flight", "Waiting or at work.", registry=registry).set_function(
            lambda: admission.requests
        )
        Gauge("defnet_healthy", "0 after a backend fault.", registry=registry).set_function(lambda: not service.fault)
        Gauge("defnet_version_info", "The release.", ["version"], registry=registry).labels(__version__).set(1)
        labels = "kind", "name", "hash", "backend", "precision"
        networks = Gauge("defnet_model_info", "Each network, and where it runs.", labels, registry=registry)
        for kind, choice in service.segmenter.networks.choices.items():
            model, backend = service.segmenter.models[kind], choice.backend
            networks.labels(kind.name, printable(model.name), model.hash, backend.name, backend.precision.name).set(1)
        ProcessCollector(registry=registry)

    def count_segmented(self, answer: Answer, seconds: float) -> None:
        self.answers.labels(200).inc()
        self._seconds.observe(seconds)
        for column, grade_and_reason in answer.grades.items():
            self._grades[column].labels(*grade_and_reason).inc()

    def as_text(self) -> bytes:
        return generate_latest(self._registry)
