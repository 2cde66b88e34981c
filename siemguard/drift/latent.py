from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from siemguard.drift.detector import View
from siemguard.kernels import Array

_CLUSTERS = 8
_ROWS_FITTED = 10_000
_COVERED = 0.97


class LatentOutliers:
    """Outliers of each cluster in the network's last hidden layer (DriftXpert).

    A flow is an outlier beyond the cluster's mean distance plus alpha deviations, where alpha
    leaves 3% of the reference outside. The paper divides by the old outlier share; we subtract
    it, since a quiet window's share is often zero.
    """

    least_effect = 0.15

    def fit(self, reference: Sequence[View]) -> None:
        points = np.concatenate([window.latent for window in reference])
        points = points[:: 1 + len(points) // _ROWS_FITTED]
        count = min(_CLUSTERS, len(np.unique(points.round(2), axis=0)))
        self._centres = KMeans(count, n_init=1, random_state=0).fit(points).cluster_centers_
        cluster, distance = self._nearest(points)
        sizes = np.bincount(cluster, minlength=count).clip(1)
        mean = np.bincount(cluster, distance, count) / sizes
        deviation = np.sqrt(np.bincount(cluster, (distance - mean[cluster]) ** 2, count) / sizes)
        deviation = deviation.clip(1e-3)
        alpha = np.quantile((distance - mean[cluster]) / deviation[cluster], _COVERED)
        self._radius = mean + max(alpha, 1) * deviation

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        distances = np.linalg.norm(points[:, None] - self._centres, axis=2)
        return distances.argmin(axis=1), distances.min(axis=1)

    def summarise(self, window: View) -> Array:
        cluster, distance = self._nearest(window.latent)
        outliers = np.bincount(cluster, distance > self._radius[cluster], len(self._centres))
        return outliers / len(cluster)

    def distances(self, summary: Array, others: Array) -> Array:
        return np.asarray((summary - others).clip(0))
