"""Choosing the next candidate: in order for a grid, and by Optuna's TPE for a search."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from indoor_app.sweeps.definition import Range, Settings, Sweep

_RANDOM_CANDIDATES = 5
_DRAWS = 300  # To find a new candidate, in a space that is nearly used up.


def _distribution(values: Sequence[Any] | Range) -> Any:
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))  # Optuna takes no tuples as choices.
    if math.isfinite(values.count):
        return IntDistribution(int(values.low), int(values.high), values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _encode(values: Sequence[Any] | Range, value: Any) -> Any:
    return value if isinstance(values, Range) else values.index(value)


def _decode(values: Sequence[Any] | Range, drawn: Any) -> Any:
    if not isinstance(values, Range):
        return values[drawn]
    # Three digits keep the commands readable.
    short = drawn if isinstance(drawn, int) else float(f"{drawn:.3g}")
    return short if values.low <= short <= values.high else drawn


def _holds(values: Sequence[Any] | Range, value: Any) -> bool:
    if isinstance(values, Range):
        return value is not None and values.low <= value <= values.high
    return value in values


def next_candidate(
    sweep: Sweep, tried: Sequence[Settings], scores: Mapping[int, float | None], default: Settings
) -> Settings | None:
    """Settings that have not been tried, or None when the sweep has all that it needs.

    Args:
        sweep: The space.
        tried: The candidates so far.
        scores: The mean of each that has ended, by its index; None if it failed.
        default: The base config's own values. A search starts there, if they lie in the space.
    """
    space = sweep.space
    if len(tried) >= sweep.size:
        return None
    if sweep.candidates is None or not space:
        grid = itertools.product(*cast(Any, space.values()))
        points = (dict(zip(space, point, strict=True)) for point in grid)
        return next((point for point in points if point not in tried), None)
    if not tried and all(_holds(space[name], default[name]) for name in space):
        return default

    # The study is made afresh from the folder's record, so a kill cannot set the two at odds.
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_CANDIDATES, seed=len(tried))
    direction = StudyDirection.MAXIMIZE if sweep.maximise else StudyDirection.MINIMIZE
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce every study.
    study = optuna.create_study(sampler=sampler, direction=direction)
    optuna.logging.set_verbosity(verbosity)
    distributions = {name: _distribution(values) for name, values in space.items()}
    for index, settings in enumerate(tried):
        # TPE ignores a failed trial, but steers away from a pruned one.
        ended = TrialState.PRUNED if scores.get(index) is None else TrialState.COMPLETE
        known = optuna.trial.create_trial(
            state=ended if index in scores else TrialState.RUNNING,
            value=scores.get(index),
            params={name: _encode(space[name], value) for name, value in settings.items()},
            distributions=distributions,
        )
        study.add_trial(known)
    for _ in range(_DRAWS):
        drawn = study.ask(distributions).params
        settings = {name: _decode(space[name], drawn[name]) for name in space}
        if settings not in tried:
            return settings
        study.sampler = optuna.samplers.RandomSampler(seed=len(study.trials))
    return None
