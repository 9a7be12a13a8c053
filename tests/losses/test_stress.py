"""Misuse, misbehaving plugins, threads and interrupts."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from structperf import Loss, StructRanker, StructSVC, available_losses, get_loss

RNG = np.random.default_rng(0)
Y = np.arange(60) % 3 == 0
X = RNG.standard_normal((60, 3)) + 2.0 * Y[:, None]
SCORES = (X[:, 0] * 4).round() / 4


@pytest.mark.parametrize("name", available_losses())
def test_any_dtype_or_stride_gives_the_same_answer(name):
    loss = get_loss(name)
    delta, g = loss.most_violated(Y, SCORES)
    frozen = SCORES.copy()
    frozen.flags.writeable = False
    labels = [Y.tolist(), Y * 1.0, 2 * Y - 1, Y.astype(np.uint8), Y.repeat(2)[::2], Y.astype(">i4")]
    scores = [
        SCORES.tolist(),
        SCORES.astype(np.float16),
        SCORES.astype(">f8"),
        SCORES[::-1].copy()[::-1],
        SCORES.repeat(3)[::3],
        frozen,
    ]
    for y, s in zip(labels, scores, strict=True):
        found = loss.most_violated(y, s)
        assert found[0] == delta
        np.testing.assert_array_equal(found[1], g)


@pytest.mark.parametrize("name", available_losses())
def test_unusable_arguments_are_refused(name):
    loss = get_loss(name)
    for y, scores in [
        (Y[1:], SCORES),
        (Y, SCORES[1:]),
        (Y[:0], SCORES[:0]),
        (Y, X),
        (Y, SCORES.astype(str)),
        (Y, SCORES + 0j),
        (Y, np.where(Y, np.nan, 0)),
        (Y, np.where(Y, np.inf, 0)),
        (np.where(Y, np.nan, 0), SCORES),
        (Y - 5, SCORES),
        (None, SCORES),
    ]:
        for call in (loss.most_violated, loss.argmax):
            with pytest.raises(ValueError):
                call(y, scores)
    output = loss.argmax(Y, SCORES)
    for call in (
        lambda: loss.most_violated(Y, SCORES, margin=-1),
        lambda: loss.delta(Y, output[1:]),
        lambda: loss.delta(Y, output + 2),
        lambda: loss.joint_feature(X[1:], Y, output),
    ):
        with pytest.raises(ValueError):
            call()


class Minimal(Loss):
    """A plugin that defines only what it must."""

    def __init__(self, name):
        self.inner = get_loss(name)
        self.kind = self.inner.kind

    def delta(self, y, output):
        return self.inner.delta(y, output)

    def joint_feature(self, X, y, output):
        return self.inner.joint_feature(X, y, output)

    def argmax(self, y, scores):
        return self.inner.argmax(y, scores)


@pytest.mark.parametrize("name", ["f1", "average_precision"])
def test_three_methods_make_a_loss(name):
    expected = StructSVC(name, surrogate="hinge").fit(X, Y)
    model = StructSVC(Minimal(name), surrogate="hinge").fit(X, Y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-3)
    assert StructSVC(Minimal(name)).fit(X, Y).score(X, Y) > 0.9


def test_a_python_loss_trains_by_query():
    qid = np.arange(60) // 12
    expected = StructRanker("auc", surrogate="hinge").fit(X, Y, qid)
    model = StructRanker(Minimal("auc"), surrogate="hinge").fit(X, Y, qid)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-3)


class Failing(Minimal):
    def __init__(self, fault):
        super().__init__("f1")
        self.fault, self.calls = fault, 0

    def most_violated(self, y, scores, margin=1.0):
        self.calls += 1
        answer = self.inner.most_violated(y, scores, margin)
        return self.fault(*answer) if self.calls > 5 else answer


@pytest.mark.parametrize("solver", ["one_slack", "cutting_plane", "pegasos"])
@pytest.mark.parametrize(
    "fault, error, message",
    [
        (lambda delta, g: (np.nan, g), ValueError, "Failing returned NaN"),
        (lambda delta, g: (delta, g * np.nan), ValueError, "Failing returned NaN"),
        (lambda delta, g: (delta, g[1:]), ValueError, "Failing returned g of shape"),
        (lambda delta, g: 1 // 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_plugin_that_fails_in_mid_fit_leaves_the_old_model(solver, fault, error, message):
    model = StructSVC(solver=solver).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(error, match=message):
        model.set_params(loss=Failing(fault)).fit(X[:, :2], np.where(Y, "a", "b"))
    np.testing.assert_array_equal(model.predict(X), before)


def test_fits_on_several_threads_equal_fits_in_turn():
    def fit(case):
        loss, solver = case
        return StructSVC(loss, solver=solver, surrogate="ramp", n_jobs=2).fit(X, Y).coef_

    losses = [get_loss(name) for name in ("f1", "ndcg", "partial_auc", "average_precision")]
    cases = [(loss, solver) for loss in losses for solver in ("one_slack", "cutting_plane")] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, cases))
    np.testing.assert_array_equal(together, [fit(case) for case in cases])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit():
    program = (
        "import signal, numpy as np, structperf\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "X = np.random.default_rng(0).standard_normal((20000, 400))\n"
        "model = structperf.StructSVC(\n"
        "    'auc', surrogate='hinge', C=1e4, tol=1e-15, max_iter=10**9, verbose=True)\n"
        "model.fit(X, X[:, :50].sum(1) > 0)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        seen = b""
        while b"gap" not in seen and (byte := process.stderr.read(1)):
            seen += byte
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.stderr.read()
