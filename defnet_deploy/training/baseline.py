"""The score that a newly trained vessel model is compared with."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.datasets.labels import load_sample
from defnet_deploy.evaluation.metrics import Confusion
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.segmenter import Segmenter


def score_bundled_model(samples: Iterable[Sample]) -> float:
    """The bundled vessel model's F1, pooled within each set. Sets count equally, as in validation.

    Each photo is read again, since the model in training may prepare its input in another way.
    """
    pooled: dict[str, Confusion] = defaultdict(Confusion)
    with Segmenter(BUNDLED_FOLDER, CPU.name, threads=1) as segmenter:
        for sample in samples:
            labelled = load_sample(sample, segmenter.model.description.preprocessing)
            mask = segmenter.predict(labelled.canvas).mask
            pooled[sample.dataset] += Confusion.of(mask[labelled.fov], labelled.vessels[labelled.fov])
    return round(fmean(each.f1 if each.true_vessel else 0.0 for each in pooled.values()), 5)
