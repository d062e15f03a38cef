"""The steps of `algebra` in a faster form for a few states, on factored covariances.

A covariance travels as U D U*, with U unit upper triangular and D diagonal and never negative
(Bierman 1977; Thornton 1976), so it stays symmetric and positive even in float32.

Vectors and matrices are Python lists whose entries are arrays over the batch. XLA vectorises
that along the batch, which it fails to do for products and solves of many small matrices. An entry
may also be the integer 0 or 1, which costs nothing. Except in `factor` and `update`, it may be
complex: a point of the plane whose error is round, with variances per axis.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp

Entry = Any  # A number, or an array over the batch.
Vector = list[Entry]
Matrix = list[Vector]


class CovarianceFactors(NamedTuple):
    """The covariance `rows @ diag(weights) @ rows*`."""

    rows: Matrix
    weights: Vector


class FactoredGaussian(NamedTuple):
    """A mean and the factors of its covariance; `upper[i]` is row i of U, right of its 1."""

    mean: Vector
    upper: Matrix
    diagonal: Vector

    @property
    def factors(self) -> CovarianceFactors:
        """The covariance, with U written out."""
        return CovarianceFactors(
            [[0] * i + [1, *row] for i, row in enumerate(self.upper)], self.diagonal
        )


def _is(entry: Entry, constant: int) -> bool:
    return isinstance(entry, int) and entry == constant


def _times(a: Entry, b: Entry) -> Entry:
    if _is(a, 0) or _is(b, 0):
        return 0
    return b if _is(a, 1) else a if _is(b, 1) else a * b


def _sum(terms: Iterable[Entry]) -> Entry:
    present = [term for term in terms if not _is(term, 0)]
    return functools.reduce(lambda a, b: a + b, present) if present else 0


def _minus(a: Entry, b: Entry) -> Entry:
    return a if _is(b, 0) else a - b


def _inverse(variance: Entry) -> Entry:
    """Zero for zero, with a finite gradient: what is known exactly takes no correction."""
    positive = variance > 0
    return positive / jnp.where(positive, variance, 1)


def dot(a: Vector, b: Vector) -> Entry:
    """The sum of products, without conjugation."""
    return _sum(_times(x, y) for x, y in zip(a, b, strict=True))


def _product(a: Matrix, b: Matrix) -> Matrix:
    return [[dot(row, list(column)) for column in zip(*b, strict=True)] for row in a]


def _weighted_conjugate(row: Vector, weights: Vector) -> Vector:
    return [_times(x.conjugate(), weight) for x, weight in zip(row, weights, strict=True)]


def covariance(factors: CovarianceFactors) -> Matrix:
    """Multiplies the factors out. The result is symmetric to the last bit."""
    size = range(len(factors.rows))
    weighted = [_weighted_conjugate(row, factors.weights) for row in factors.rows]
    upper = {(i, j): dot(factors.rows[i], weighted[j]) for i in size for j in size[i:]}
    return [[upper[i, j] if i <= j else upper[j, i].conjugate() for j in size] for i in size]


def factor(mean: Vector, cov: Matrix) -> FactoredGaussian:
    """Factors a real covariance, which may be singular."""
    size = range(len(cov))
    rest = {(i, j): (cov[i][j] + cov[j][i]) / 2 for j in size for i in range(j)}
    rest |= {(i, i): cov[i][i] for i in size}
    upper: Matrix = [[] for _ in size]
    for j in reversed(size):
        inverse = _inverse(rest[j, j])
        for i in range(j):
            upper[i].insert(0, rest[i, j] * inverse)
            for k in range(i, j):
                rest[i, k] = rest[i, k] - upper[i][0] * rest[k, j]
    return FactoredGaussian(mean, upper, [jnp.where(rest[i, i] < 0, 0, rest[i, i]) for i in size])


def add(left: CovarianceFactors, right: CovarianceFactors) -> CovarianceFactors:
    """The sum of two covariances."""
    rows = [a + b for a, b in zip(left.rows, right.rows, strict=True)]
    return CovarianceFactors(rows, left.weights + right.weights)


def _orthogonalise(factors: CovarianceFactors, count: int) -> tuple[Matrix, Vector, Matrix]:
    """Weighted Gram-Schmidt on the last `count` rows: U, D, and what is left of the others."""
    rows = list(factors.rows)
    upper: Matrix = [[] for _ in rows]
    diagonal: Vector = []
    for _ in range(count):
        pivot = rows.pop()
        weighted = _weighted_conjugate(pivot, factors.weights)
        diagonal.insert(0, dot(pivot, weighted).real)
        inverse = _inverse(diagonal[0])
        for i, row in enumerate(rows):
            share = _times(dot(row, weighted), inverse)
            upper[i].insert(0, share)
            rows[i] = [_minus(x, _times(share, y)) for x, y in zip(row, pivot, strict=True)]
    return upper, diagonal, rows


def _move(
    state: FactoredGaussian, transition: Matrix, noise: CovarianceFactors, control: Vector | None
) -> tuple[Vector, CovarianceFactors]:
    control = control or [0] * len(transition)
    mean = [_sum([dot(row, state.mean), u]) for row, u in zip(transition, control, strict=True)]
    return mean, add(
        CovarianceFactors(_product(transition, state.factors.rows), state.diagonal), noise
    )


def predict(
    state: FactoredGaussian,
    transition: Matrix,
    noise: CovarianceFactors,
    control: Vector | None = None,
) -> FactoredGaussian:
    """The distribution of x' = F x + u + N(0, Q), by Thornton's weighted Gram-Schmidt.

    With Q = G W G*, the covariance F P F* + Q is [F U, G] diag(D, W) [F U, G]*.
    """
    mean, factors = _move(state, transition, noise, control)
    return FactoredGaussian(mean, *_orthogonalise(factors, len(mean))[:2])


def project(state: FactoredGaussian, row: Vector) -> tuple[Entry, Entry]:
    """The mean and variance of `row @ state`."""
    factors = CovarianceFactors(_product([row], state.factors.rows), state.diagonal)
    return dot(row, state.mean), covariance(factors)[0][0].real


def update(
    state: FactoredGaussian,
    row: Vector,
    value: Entry,
    variance: Entry,
    present: Entry,
) -> tuple[FactoredGaussian, Entry]:
    """The distribution of x given z = h x + N(0, r), and the log density of z, by Bierman's method.

    With S = h P h* + r and K = P h* / S, that is N(m + K (z - h m), P - K S K*).

    Where `present` is false, `value` and `variance` may be NaN and nothing changes.
    """
    loading = _product([row], state.factors.rows)[0]
    gain = _weighted_conjugate(loading, state.diagonal)
    innovation = jnp.where(present, value, 0) - dot(row, state.mean)
    # The floor lets an observation be exact.
    total = jnp.where(present, variance, 1) + jnp.finfo(innovation.dtype).tiny ** 0.5
    precision = present / total
    upper, diagonal = [list(entries) for entries in state.upper], list(state.diagonal)
    for j, weight in enumerate(list(gain)):
        if _is(weight, 0):
            continue
        pull = _times(loading[j], precision)
        for i in range(j):
            old = upper[i][j - i - 1]
            upper[i][j - i - 1] = _minus(old, _times(gain[i], pull))
            gain[i] = _sum([gain[i], _times(old, weight)])
        before, total = total, total + _times(loading[j], weight)
        precision = present / total
        diagonal[j] = diagonal[j] * jnp.where(present, before * precision, 1)
    step = innovation * precision
    mean = [_sum([m, _times(k, step)]) for m, k in zip(state.mean, gain, strict=True)]
    surprise = step * innovation + present * jnp.log(2 * math.pi * total)
    return FactoredGaussian(mean, upper, diagonal), -surprise / 2


def smooth(
    filtered: FactoredGaussian,
    later: FactoredGaussian,
    transition: Matrix,
    noise: CovarianceFactors,
    control: Vector | None = None,
) -> FactoredGaussian:
    """One Rauch-Tung-Striebel step back from `later`, the smoothed N(m', P') of F x + u + N(0, Q).

    With G = P F* (F P F* + Q)^-1, that is N(m + G (m' - F m - u), P - G F P + G P' G*).
    """
    size = len(filtered.mean)
    predicted, moved = _move(filtered, transition, noise, control)
    now = [row + [0] * len(noise.weights) for row in filtered.factors.rows]
    # Factoring both states together gives the gain and the covariance of now given later.
    upper, _, residual = _orthogonalise(CovarianceFactors(now + moved.rows, moved.weights), size)
    gain: Matrix = [[] for _ in range(size)]
    for row, coupling in zip(gain, upper, strict=False):
        for j in range(size):
            row.append(
                _minus(coupling[j], dot(row, [upper[size + k][j - k - 1] for k in range(j)]))
            )
    surprise = [a - b for a, b in zip(later.mean, predicted, strict=True)]
    mean = [m + dot(row, surprise) for m, row in zip(filtered.mean, gain, strict=True)]
    carried = CovarianceFactors(_product(gain, later.factors.rows), later.diagonal)
    factors = add(CovarianceFactors(residual, moved.weights), carried)
    return FactoredGaussian(mean, *_orthogonalise(factors, size)[:2])
