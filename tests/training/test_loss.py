import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.utils.class_weight import compute_sample_weight
from support.networks import CPU, LABELS, pair_set

from seedwise.backends.network.targets import make_targets
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError, SpecError
from seedwise.labels import TWO_WAY
from seedwise.planning.training_rows import joined
from seedwise.spec.recipe import complete
from seedwise.training.loss import Loss

LOGITS = torch.randn(20, 3, generator=torch.Generator().manual_seed(0))


def dam(**settings):
    return complete({"architecture": "dam", **settings})


def make_loss(pairs, recipe, user_loss=None):
    loss = Loss(make_targets(pairs, recipe), LABELS, recipe, CPU.device, user_loss)
    return loss(LOGITS[: len(pairs.rows)], torch.arange(len(pairs.rows))).item()


def gold(pairs):
    return torch.tensor([LABELS.index(label) for label in pairs.rows["label"]])


def two_way(count):
    rows = pair_set(count).rows.assign(label="non-entailment")
    return PairSet("extra", "all", rows, TWO_WAY)


def test_label_smoothing_equals_torchs():
    pairs = pair_set(20)
    expected = F.cross_entropy(LOGITS, gold(pairs), label_smoothing=0.2)
    assert make_loss(pairs, dam(label_smoothing=0.2)) == pytest.approx(expected.item())


def test_class_and_row_weights_multiply_each_rows_loss():
    pairs = pair_set(20)
    pairs.rows["trust"] = ["0.5", "2", "", "0"] * 5
    weights = compute_sample_weight("balanced", gold(pairs)) * np.tile([0.5, 2, 1, 0], 5)
    expected = (F.cross_entropy(LOGITS, gold(pairs), reduction="none").numpy() * weights).mean()
    recipe = dam(class_weights="balanced", row_weights="trust")
    assert make_loss(pairs, recipe) == pytest.approx(expected)


def test_a_weight_that_is_no_number_is_refused_by_pair():
    pairs = pair_set(3)
    pairs.rows["trust"] = ["1", "high", "1"]
    with pytest.raises(DataError, match='pair 1: the weight "high"'):
        make_targets(pairs, dam(row_weights="trust"))
    with pytest.raises(SpecError, match='Did you mean "trust"'):
        make_targets(pairs, dam(row_weights="trsut"))


def test_a_non_entailment_row_rewards_neutral_and_contradiction_together():
    base = pair_set(10)
    chances = LOGITS.softmax(1)
    right = torch.cat([chances[range(10), gold(base)], chances[10:, 1:].sum(1)])
    actual = make_loss(joined(base, [two_way(10)], dam()), dam())
    assert actual == pytest.approx(-right.log().mean().item())


@pytest.mark.parametrize(("rule", "added"), [("neutral", ["neutral"] * 4), ("drop", [])])
def test_non_entailment_rows_follow_the_stated_rule(rule, added):
    rows = joined(pair_set(10), [two_way(4)], dam(non_entailment=rule)).rows
    assert list(rows["label"][10:]) == added


def test_three_way_rows_are_merged_in_two_way_training():
    assert set(joined(two_way(4), [pair_set(10)], dam()).rows["label"]) == set(TWO_WAY)


def test_a_users_loss_gets_the_numeric_columns_of_its_batch():
    pairs = pair_set(20)
    pairs.rows["bias"] = [str(i / 10) for i in range(20)]

    def user_loss(logits, labels, columns):
        assert list(columns) == ["bias"]
        assert torch.equal(labels, gold(pairs))
        return columns["bias"].clone().requires_grad_()

    assert make_loss(pairs, dam(loss=user_loss), user_loss) == pytest.approx(0.95)
    with pytest.raises(SpecError, match="returned float"):
        make_loss(pairs, dam(loss=user_loss), lambda *_: 1.0)
