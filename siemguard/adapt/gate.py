"""Whether a candidate may be used. More alerts on new traffic are never a reason to refuse."""

from collections.abc import Iterator

import numpy as np

from siemguard.adapt.lesson import Lesson
from siemguard.kernels import Array
from siemguard.model import bundle
from siemguard.model.examples import Examples
from siemguard.model.metrics import calibration_error, macro_f1
from siemguard.model.model import Model

# What a candidate may lose on the anchor set, against the base and against the active model.
RECALL_TOLERANCE, RECALL_FLOWS = 0.10, 3  # of a family: a share, or this many flows if it is rare
FALSE_ALERT_TOLERANCE = 0.01
MACRO_F1_TOLERANCE = 0.01
CALIBRATION_TOLERANCE = 0.03


def judge(
    candidate: Model, active: Model, base: Model, lesson: Lesson, unseen_risk: Array
) -> tuple[list[str], str]:
    """The reasons to refuse, and how the candidate did on the new labels."""
    refusals, summary = [], "there are no new labels, only withdrawn ones"
    if lesson.is_new.any():
        new = lesson.examples[lesson.is_new]
        before, after = _loss(new, active.risk(new.values)), _loss(new, unseen_risk[lesson.is_new])
        summary = (
            f"cross-validated log loss on {new.weights.sum():,.0f} new verdicts: "
            f"{before:.3f} before, {after:.3f} after"
        )
        if not after < before:
            refusals.append(f"it does not help ({summary})")
    anchor = bundle.sample(base, bundle.ANCHOR)
    risk = candidate.risk(anchor.values)
    others = {base.version: ("base", base), active.version: ("active", active)}
    for name, other in others.values():
        losses = _losses(anchor, other.risk(anchor.values), risk, base.threshold)
        refusals += [f"{loss} on the anchor set, against the {name} model" for loss in losses]
    return refusals, summary


def _loss(examples: Examples, risk: Array) -> float:
    likelihood = np.where(examples.is_attack, risk, 1 - risk).clip(1e-3)
    return float(np.average(-np.log(likelihood), weights=examples.weights))


def _losses(anchor: Examples, before: Array, after: Array, threshold: float) -> Iterator[str]:
    is_attack, weights = anchor.is_attack, anchor.weights
    for family in sorted(set(anchor.labels[is_attack])):
        rows = anchor.labels == family
        was, now = ((risk[rows] >= threshold).mean() for risk in (before, after))
        if was - now > max(RECALL_TOLERANCE, (RECALL_FLOWS + 0.5) / rows.sum()):
            yield f"recall of {family!r} falls from {was:.2f} to {now:.2f}"
    if not is_attack.all():
        was, now = ((risk[~is_attack] >= threshold).mean() for risk in (before, after))
        if now - was > FALSE_ALERT_TOLERANCE:
            yield f"false alerts rise from {was:.1%} to {now:.1%} of benign flows"
    if is_attack.any() and not is_attack.all():
        was, now = (macro_f1(is_attack, risk, weights) for risk in (before, after))
        if was - now > MACRO_F1_TOLERANCE:
            yield f"macro-F1 falls from {was:.3f} to {now:.3f}"
    was, now = (calibration_error(is_attack, risk, weights) for risk in (before, after))
    if now - was > CALIBRATION_TOLERANCE:
        yield f"calibration error rises from {was:.3f} to {now:.3f}"
