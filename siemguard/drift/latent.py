from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from siemguard.drift.detector import View, pooled
from siemguard.kernels import Array

_CLUSTERS = 6  # the paper advises one to three for each class
_ROWS_FITTED = 10_000
_ALPHAS = np.linspace(0, 6, 61)


class LatentOutliers:
    """Outliers of each cluster in the network's last hidden layer (DriftXpert).

    A flow is an outlier beyond its cluster's mean distance plus alpha deviations. The paper reads
    alpha off a plot, where the count of old outliers stops falling; we take the point of that
    curve which is farthest below its chord. The paper divides by the old outlier share; we
    subtract it, since a quiet window's share is often zero.
    """

    least_effect = 0.15

    def fit(self, reference: Sequence[View]) -> None:
        points = pooled(reference, _ROWS_FITTED).latent
        count = min(_CLUSTERS, len(np.unique(points.round(2), axis=0)))
        centres = KMeans(count, n_init=1, random_state=0).fit(points).cluster_centers_
        self._centres = centres.astype(np.float64)
        cluster, distance = self._nearest(points)
        sizes = np.bincount(cluster, minlength=count).clip(1)
        mean = np.bincount(cluster, distance, count) / sizes
        deviation = np.sqrt(np.bincount(cluster, (distance - mean[cluster]) ** 2, count) / sizes)
        deviation = deviation.clip(1e-3)
        outside = ((distance - mean[cluster]) / deviation[cluster] > _ALPHAS[:, None]).mean(axis=1)
        chord = np.linspace(outside[0], outside[-1], len(_ALPHAS))
        self.alpha = max(float(_ALPHAS[(chord - outside).argmax()]), 1)
        self._radius = mean + self.alpha * deviation

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        cluster = (np.square(self._centres).sum(axis=1) - 2 * points @ self._centres.T).argmin(1)
        offsets = points - self._centres[cluster]
        return cluster, np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    def summarise(self, window: View) -> Array:
        cluster, distance = self._nearest(window.latent)
        outliers = np.bincount(cluster, distance > self._radius[cluster], len(self._centres))
        return outliers / len(cluster)

    def distances(self, summary: Array, others: Array) -> Array:
        return np.asarray(np.maximum(summary - others, 0))
